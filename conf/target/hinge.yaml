name: hinge
