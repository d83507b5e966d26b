"""General words for what may be on a table. After a change, run `make backbone`."""


def _listed(text: str) -> tuple[str, ...]:
    return tuple(each.strip() for each in text.split(","))


# What other things lie in or on.
HOLDERS = _listed("""
    bowl, plate, cup, mug, saucepan, frying pan, cutting board, tray, colander, food container, box,
    cardboard box, basket, bin, bucket, towel, cloth, napkin, book, sheet of paper
""")
_FOOD = _listed("""
    apple, avocado, banana, bell pepper, bread, broccoli, cake, candy, carrot, cheese, cookie, corn,
    cucumber, doughnut, egg, eggplant, garlic, grapes, lemon, mushroom, onion, orange, peach, pear,
    pineapple, potato, sandwich, sausage, strawberry, tomato
""")
_KITCHEN = _listed("""
    drinking glass, bottle, jar, can, carton, fork, knife, spoon, chopsticks, spatula, whisk, tongs,
    peeler, corkscrew, lid, kettle, jug, salt shaker, snack bag, sponge, dish brush, toaster, bottle cap
""")
_HOUSEHOLD = _listed("""
    bag, tissue box, paper roll, soap, spray bottle, toothbrush, tube of toothpaste, comb, razor,
    pill bottle, candle, vase, potted plant, flower, clock, lamp, light bulb, clothes peg, coat hanger,
    key, coin, wallet, watch, eyeglasses, shoe, sock, glove, hat, cushion, lighter, umbrella
""")
_OFFICE = _listed("""
    pen, pencil, marker, eraser, ruler, scissors, stapler, roll of tape, glue stick, binder clip,
    notebook, envelope, card, calculator, phone, remote control, computer mouse, keyboard, laptop,
    monitor, headphones, camera, charger, cable, battery, usb stick
""")
_WORKSHOP = _listed("""
    hammer, screwdriver, wrench, pliers, drill, saw, clamp, tape measure, paintbrush, flashlight,
    utility knife, screw, nut and bolt, hinge, spring, gear, chain, rope, pipe, lock, circuit board,
    piece of wood, brick, stone
""")
_PLAY = _listed("""
    ball, block, cylinder, cone, ring, dice, toy car, toy brick, stuffed toy, doll, toy animal,
    rubber duck, puzzle
""")
# What is seen, but is never an object.
SCENERY = _listed("""
    table, empty surface, wall, floor, shadow, chair, cabinet, robot arm, robot gripper, hand, person
""")

THINGS = (*HOLDERS, *_FOOD, *_KITCHEN, *_HOUSEHOLD, *_OFFICE, *_WORKSHOP, *_PLAY)
NOUNS = (*THINGS, *SCENERY)

# Each excludes the others of its list, as synonyms do not.
DISHES = _listed("bowl, plate")
SHAPES = (*_listed("block, ball, cylinder, cone, ring"), *DISHES)
COLOURS = _listed("red, orange, yellow, green, blue, purple, pink, brown, black, white, grey")
