"""The words that the reader knows, by what they do. `_patterns` has the notation of `CLASSES`."""

import re

from vla_configs.solids import COLOURS, SYNONYMS


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_USUAL = {word: usual for usual, words in SYNONYMS.items() for word in words}
COLOUR_WORDS = {word: usual for word, usual in _USUAL.items() if usual in COLOURS}
ONE = "one"  # the noun of "the green one", until it is known what that stands for
SHAPE_WORDS = {word: usual for word, usual in _USUAL.items() if usual not in COLOURS}
ANYTHING = word_set("thing object item")
NUMBERS = {
    word: n for n, word in enumerate(["one", "two", "three", "four", "five", "six", "seven", "eight"], 1)
}
NUMBERS |= {str(n): n for n in range(1, 21)} | {"nine": 9, "ten": 10}

# A table has one solid of each colour and shape, so beside those two, these choose no other.
DESCRIPTIVE = word_set("small little tiny big large nice other shiny plastic wooden bright empty")

_NEGATIONS = word_set(
    "no not non never nor neither none nothing nowhere t don dont cannot without except but besides instead "
    "rather than avoid stop cancel unless only excluding excepting bar barring minus sans save versus vs "
    "cant wont isnt doesnt shouldnt didnt mustnt nope nah almost maybe perhaps else opposed unlike"
)
_RELATIONS = word_set(
    "in on onto into to of off from out at by with for over above under underneath below beneath beside near "
    "nearest closest next behind front between around outside inside left right away far toward towards "
    "against opposite across along past beyond alongside adjacent nearby close closer nearer farther further "
    "among amongst amid atop upon within through throughout via up down top bottom middle centre center side "
    "edge rim corner end rear back upper lower inner outer north south east west aside apart together upside "
    "upright here touching facing covering holding containing like as per bigger smaller larger taller "
    "shorter higher heavier lighter same different another remaining cm mm inch inches plus assuming"
)
_TIMES = word_set(
    "after before when whenever while until if once twice already later soon now today tonight tomorrow "
    "yesterday ago again then second seconds minute minutes hour hours ever two three four five six seven "
    "eight nine ten half first third last earlier sooner till til since during meanwhile always often yet "
    "still noon midnight morning afternoon evening night week weekend month year moment asap pm am thrice"
)
_JOINTS = word_set(
    "and or so because that which who what where why how is are was were do does did i you we it them this "
    "there the a an any all every each both everything some several few many most more less couple either "
    "something anything he she they me us him her his its their my our your these those whose whether though "
    "must although whereas provided has have had been being be will would should could might may"
)
STRUCTURAL = _NEGATIONS | _RELATIONS | _TIMES | _JOINTS  # no thing's name holds one of these

CLASSES = {
    # Verbs
    "put": "(put|putting|place|placing|set|drop|dropping|lay|leave|stack|stacking|position|deposit|stick|rest"
    "|pop|plop|toss|lower|release|load|stow|store|park|throw|slip|balance|pile|insert|add|sit|tuck|dump|chuck"
    "|plonk|pack|settle|perch) [down]",
    "carry": "move|moving|bring|carry|take|transfer|shift|deliver|relocate|transport|get|send|lift|haul|pass"
    "|return|gather|collect|fetch",
    "grasp": "pick up|pick|grab|take|get|lift up|lift|grasp|fetch|grip|collect|seize|go [and] get|remove|pull"
    "|take hold of|get hold of|close on|scoop up|snatch",
    "notice": "find|locate|spot|notice|look (at|for)|[do] [you] see|there (is|s|are)|that (is|s)"
    "|(go|head|move|reach) (to|for)",
    "fill": "fill|load|top|cover|stock|crown",
    "contain": "hold|get|contain|receive|have|carry|support|store|end up with|be holding",
    "needs": "needs|gets|wants|takes|receives|requires|awaits|is (for|waiting for|missing)",
    "must": "should|must|can|will|shall|(need|needs|has|have|ought|wants) to|(is|are) [supposed|meant] to",
    "placed": "placed|put|moved|set|stacked|dropped|carried|brought|transferred",
    "be": "go|be [<placed>]|get <placed>|end up|sit|land|lie|rest|stay|live|move",
    "goes": "goes|go|belongs|belong|moves|fits|comes|(is|are) (going|wanted)|<must> <be>",
    "lies": "is [<placed>]|are [<placed>]|ends up|end up|goes|go|sits|lands|gets [<placed>]|rests|lies",
    "want": "(i|we) (want|need|expect|prefer|(would|d) (like|love|prefer))|let s have"
    "|(the|your) (goal|task|plan|job) is|(finish|end|we are done) with",
    "wish": "it would (be (great|good|nice)|help) if|i (d|would) be (glad|happy|grateful) if",
    # Places
    "inside": "in|into|in to|inside [of]|within",
    "on": "on|onto|on to|(on|onto|to) [the] top of|atop|upon",
    "from": "out of|out from|off of|off|from [inside|on top of]",
    "home": "place|spot|home|destination|goal|target|base",
    "except": "except [for]|but [not]|[and] not|apart from|other than|besides",
    "in_sight": "over there|[that] you [can] see|in front of you|(lying|sitting) there",
    # Courtesies, which change nothing
    "manner": "carefully|gently|quickly|slowly|neatly",
    "pause": ",|;|.|!|?|:|-",
    "link": "<pause>|and|then|next (?!to)|finally|lastly|after that|afterwards|also|now",
    "aside": "<manner>|ok|okay|alright|hey|hi|hello|robot|thanks|thank you|if you (can|could|don t mind)"
    "|when you (can|are ready)",
    "opening": "just|kindly|go ahead|(can|could|would|will) you [mind]|do you mind|try to|let s (?!have)"
    "|<want> [you] to|you (should|must|can|need to|have to)|it (s|is) time to|(be|make) sure (to|you)"
    "|remember to|(don t|do not) forget to|help me|do me a (favour|favor)|use (the|your) gripper to"
    "|how about [you]|why don t you|<wish> you [could|would]",
    "closing": "for (me|us)|right (now|away)|at once|immediately|today|again|too|as well|over there"
    "|without dropping it",
    "farewell": "stop|you (are|re) done|(would|will) you",
}

VERBS = {word for kind in ("put", "carry", "grasp") for word in re.findall("[a-z]+", CLASSES[kind])}
_NOUNS = {*SHAPE_WORDS, *ANYTHING, ONE}
NAMING = {*COLOUR_WORDS, *_NOUNS, *(noun + ("es" if noun.endswith("x") else "s") for noun in _NOUNS), "table"}
# Words that a user's own name may not begin with, since it would hide them.
RESERVED = frozenset({*_NEGATIONS, *_JOINTS, *NAMING, *VERBS, "sort", "empty", "clear", "in", "on", "to"})
