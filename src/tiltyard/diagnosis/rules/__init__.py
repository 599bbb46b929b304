"""Each rule is named after its kind of finding, and yields a message for each that it finds.

A false alarm costs more than a miss, so a rule waits until healthy games can be told apart.
"""
