# OpenVLA-OFT's server: several images and the state in, a chunk out.
extends: openvla
cameras: {front: full_image}
