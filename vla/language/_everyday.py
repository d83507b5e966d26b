"""Common words that the grammar does not use. A name needs none of them: they tell a name from a clause."""

from vla.language._lexicon import word_set

CONTAINERS = word_set(
    "bag basin basket beaker bin board bowl bucket caddy cart carton case coaster colander container crate "
    "cup dish drawer glass holder jar jug mat mug napkin pad pail pan pitcher plate platter pot rack "
    "saucepan saucer shelf sink skillet stand tin toolbox towel tray tub tumbler vase"
)
TOOLS = word_set(  # each is also a verb, as in "spoon sugar into the bowl"
    "brush butter clamp clip comb drill file fork glue hammer iron ladle light nail paint peel pepper pin "
    "roll salt saw scoop screw sponge spoon tape water whisk wrap"
)
NOUNS = (
    CONTAINERS
    | TOOLS
    | word_set(
        "adapter airplane animal apple apricot avocado bagel ball banana band bar baseball battery bead "
        "bean bear bell belt berry biscuit bit bolt book bottle box bracket bread brick bulb bun button "
        "cable cake calculator camera can candle candy cap car card carrot chain charger cheese cherry chip "
        "chocolate claw cleaner clock cloth coffee coin cone control controller cookie cord cork cover "
        "cracker crayon crown cucumber cylinder dice die dinosaur disc disk dock dog doll domino donut "
        "drive drop duck egg eraser feed ferry figure fish flashlight flower fly fruit gear glove golf "
        "grape grip guide hand hat hook house jello key kiwi knife lamp lead lego lemon lid lighter lime "
        "lock magnet mango marble marker melon mount mouse muffin mushroom mustard nest note notebook nut "
        "onion opener orange pack package packet padlock paper part peach pear peg pen pencil phone pick "
        "piece pill pipe plane plant pliers plug plum pop potato present pudding puzzle relay remote rest "
        "ring robot rock rope ruler sandwich scissors screwdriver seat set shaker sharpener shell ship shoe "
        "shuttle slice slide sling slot snack soap sock soda soup spanner spatula stapler stick stock stone "
        "strawberry sugar support switch tablet tea tennis thing tissue tomato tool toothbrush toothpaste "
        "torch tote toy train truck tube tuna wallet washer watch wheel wire wrench"
    )
)
ADJECTIVES = word_set(
    "beige black broken brown cardboard ceramic clean clear dark dirty flat foam fresh glass gold golden "
    "gray grey hard heavy huge light long medium metal mini narrow new old pale paper pink ripe round "
    "rubber short silver soft spotted square steel striped tall thick thin toy white wide wood"
)
PEOPLE = word_set(
    "anybody anyone aunt boss boy brother children colleague customer dad daughter everybody everyone "
    "father friend girl grandma grandpa granny guest husband man mom mother mum neighbor neighbour nobody "
    "operator people person sister somebody someone son teacher uncle user wife woman"
)
# Forms of verbs that end no name, and that no ending gives away.
FINITE = word_set(
    "ate became began bent bitten blew bought broke broken brought built came caught chose chosen drank "
    "drew drove dug eaten eats fallen fell flew forgot forgotten found froze gave given gone got grew hates "
    "held hid hidden hit hung keeps kept knew laid lay lent likes looks lost loves made means meant met "
    "owns paid prefers ran remains said sat says seems seen sent shook shown slept slid sold spilt spun "
    "stole stolen stood stuck swept taken thought threw thrown told took tore torn used uses went wore worn "
    "wrote"
)
