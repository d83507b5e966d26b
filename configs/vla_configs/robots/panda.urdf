<?xml version="1.0"?>
<!-- Franka Panda with the maker's dimensions and limits. Meshes are the collision meshes in
     pybullet_data, used as visuals too: they render ten times as fast. Fingers are flat pads.
     PyBullet computes each inertia from the link's shape. -->
<robot name="panda">
  <material name="white"><color rgba="0.95 0.95 0.95 1"/></material>
  <material name="black"><color rgba="0.15 0.15 0.17 1"/></material>
  <link name="link0">
    <inertial><origin xyz="0 0 0.05"/><mass value="2.9"/><inertia ixx="0.1" iyy="0.1" izz="0.1" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><geometry><mesh filename="franka_panda/meshes/collision/link0.obj"/></geometry><material name="white"/></visual>
    <collision><geometry><mesh filename="franka_panda/meshes/collision/link0.obj"/></geometry></collision>
  </link>
  <joint name="joint1" type="revolute">
    <parent link="link0"/><child link="link1"/><origin xyz="0 0 0.333" rpy="0 0 0"/>
    <axis xyz="0 0 1"/><limit lower="-2.8973" upper="2.8973" effort="87" velocity="2.175"/>
  </joint>
  <link name="link1">
    <inertial><origin xyz="0 -0.04 -0.05"/><mass value="2.7"/><inertia ixx="0.1" iyy="0.1" izz="0.1" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><geometry><mesh filename="franka_panda/meshes/collision/link1.obj"/></geometry><material name="white"/></visual>
    <collision><geometry><mesh filename="franka_panda/meshes/collision/link1.obj"/></geometry></collision>
  </link>
  <joint name="joint2" type="revolute">
    <parent link="link1"/><child link="link2"/><origin xyz="0 0 0" rpy="-1.5707963268 0 0"/>
    <axis xyz="0 0 1"/><limit lower="-1.7628" upper="1.7628" effort="87" velocity="2.175"/>
  </joint>
  <link name="link2">
    <inertial><origin xyz="0 -0.04 0.06"/><mass value="2.73"/><inertia ixx="0.1" iyy="0.1" izz="0.1" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><geometry><mesh filename="franka_panda/meshes/collision/link2.obj"/></geometry><material name="white"/></visual>
    <collision><geometry><mesh filename="franka_panda/meshes/collision/link2.obj"/></geometry></collision>
  </link>
  <joint name="joint3" type="revolute">
    <parent link="link2"/><child link="link3"/><origin xyz="0 -0.316 0" rpy="1.5707963268 0 0"/>
    <axis xyz="0 0 1"/><limit lower="-2.8973" upper="2.8973" effort="87" velocity="2.175"/>
  </joint>
  <link name="link3">
    <inertial><origin xyz="0.01 0.01 -0.05"/><mass value="2.04"/><inertia ixx="0.1" iyy="0.1" izz="0.1" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><geometry><mesh filename="franka_panda/meshes/collision/link3.obj"/></geometry><material name="white"/></visual>
    <collision><geometry><mesh filename="franka_panda/meshes/collision/link3.obj"/></geometry></collision>
  </link>
  <joint name="joint4" type="revolute">
    <parent link="link3"/><child link="link4"/><origin xyz="0.0825 0 0" rpy="1.5707963268 0 0"/>
    <axis xyz="0 0 1"/><limit lower="-3.0718" upper="-0.0698" effort="87" velocity="2.175"/>
  </joint>
  <link name="link4">
    <inertial><origin xyz="-0.03 0.03 0.02"/><mass value="2.08"/><inertia ixx="0.1" iyy="0.1" izz="0.1" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><geometry><mesh filename="franka_panda/meshes/collision/link4.obj"/></geometry><material name="white"/></visual>
    <collision><geometry><mesh filename="franka_panda/meshes/collision/link4.obj"/></geometry></collision>
  </link>
  <joint name="joint5" type="revolute">
    <parent link="link4"/><child link="link5"/><origin xyz="-0.0825 0.384 0" rpy="-1.5707963268 0 0"/>
    <axis xyz="0 0 1"/><limit lower="-2.8973" upper="2.8973" effort="12" velocity="2.61"/>
  </joint>
  <link name="link5">
    <inertial><origin xyz="0 0.04 -0.12"/><mass value="3.0"/><inertia ixx="0.1" iyy="0.1" izz="0.1" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><geometry><mesh filename="franka_panda/meshes/collision/link5.obj"/></geometry><material name="white"/></visual>
    <collision><geometry><mesh filename="franka_panda/meshes/collision/link5.obj"/></geometry></collision>
  </link>
  <joint name="joint6" type="revolute">
    <parent link="link5"/><child link="link6"/><origin xyz="0 0 0" rpy="1.5707963268 0 0"/>
    <axis xyz="0 0 1"/><limit lower="-0.0175" upper="3.7525" effort="12" velocity="2.61"/>
  </joint>
  <link name="link6">
    <inertial><origin xyz="0.04 0 0"/><mass value="1.3"/><inertia ixx="0.1" iyy="0.1" izz="0.1" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><geometry><mesh filename="franka_panda/meshes/collision/link6.obj"/></geometry><material name="white"/></visual>
    <collision><geometry><mesh filename="franka_panda/meshes/collision/link6.obj"/></geometry></collision>
  </link>
  <joint name="joint7" type="revolute">
    <parent link="link6"/><child link="link7"/><origin xyz="0.088 0 0" rpy="1.5707963268 0 0"/>
    <axis xyz="0 0 1"/><limit lower="-2.8973" upper="2.8973" effort="12" velocity="2.61"/>
  </joint>
  <link name="link7">
    <inertial><origin xyz="0 0 0.08"/><mass value="0.2"/><inertia ixx="0.1" iyy="0.1" izz="0.1" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><geometry><mesh filename="franka_panda/meshes/collision/link7.obj"/></geometry><material name="white"/></visual>
    <collision><geometry><mesh filename="franka_panda/meshes/collision/link7.obj"/></geometry></collision>
  </link>
  <joint name="flange" type="fixed">
    <parent link="link7"/><child link="hand"/><origin xyz="0 0 0.107" rpy="0 0 -0.7853981634"/>
  </joint>
  <link name="hand">
    <inertial><origin xyz="0 0 0.04"/><mass value="0.81"/><inertia ixx="0.1" iyy="0.1" izz="0.1" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><geometry><mesh filename="franka_panda/meshes/collision/hand.obj"/></geometry><material name="white"/></visual>
    <collision><geometry><mesh filename="franka_panda/meshes/collision/hand.obj"/></geometry></collision>
  </link>
  <joint name="left_slide" type="prismatic">
    <parent link="hand"/><child link="left_finger"/><origin xyz="0 0 0.0584" rpy="0 0 0"/>
    <axis xyz="0 1 0"/><limit lower="0" upper="0.04" effort="20" velocity="0.2"/>
  </joint>
  <link name="left_finger">
    <inertial><origin xyz="0 0.005 0.027"/><mass value="0.1"/><inertia ixx="0.1" iyy="0.1" izz="0.1" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0.005 0.027"/><geometry><box size="0.02 0.01 0.054"/></geometry><material name="black"/></visual>
    <collision><origin xyz="0 0.005 0.027"/><geometry><box size="0.02 0.01 0.054"/></geometry></collision>
  </link>
  <joint name="right_slide" type="prismatic">
    <parent link="hand"/><child link="right_finger"/><origin xyz="0 0 0.0584" rpy="0 0 0"/>
    <axis xyz="0 -1 0"/><limit lower="0" upper="0.04" effort="20" velocity="0.2"/>
  </joint>
  <link name="right_finger">
    <inertial><origin xyz="0 -0.005 0.027"/><mass value="0.1"/><inertia ixx="0.1" iyy="0.1" izz="0.1" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 -0.005 0.027"/><geometry><box size="0.02 0.01 0.054"/></geometry><material name="black"/></visual>
    <collision><origin xyz="0 -0.005 0.027"/><geometry><box size="0.02 0.01 0.054"/></geometry></collision>
  </link>
  <joint name="tool_mount" type="fixed">
    <parent link="hand"/><child link="tool"/><origin xyz="0 0 0.1024" rpy="0 0 0"/>
  </joint>
  <link name="tool">
    <inertial><origin xyz="0 0 0"/><mass value="0"/><inertia ixx="0.1" iyy="0.1" izz="0.1" ixy="0" ixz="0" iyz="0"/></inertial>
  </link>
</robot>
