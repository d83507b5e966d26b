extends: ../v1/rig.yaml
robot: gantry.yaml
