"""The class board: the projector's slides, the room, and a learner's link to the board."""
