<?xml version="1.0"?>
<!-- The SO-101 as boxes. Joint frames, masses and sizes are those of TheRobotStudio's SO-ARM100 (Apache-2.0),
     with each joint's zero in the middle of its range. Effort is the 7.4 V servo's stall torque.
     The jaw opens to 52 mm here, a third of its travel, so that the gate need not keep room for the rest. -->
<robot name="so101">
  <material name="white"><color rgba="0.92 0.92 0.92 1"/></material>
  <material name="black"><color rgba="0.15 0.15 0.15 1"/></material>
  <link name="base">
    <inertial><origin xyz="0.017 0 0.021"/><mass value="0.147"/><inertia ixx="0.0002" iyy="0.0002" izz="0.0002" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0.017 0 0.035"/><geometry><box size="0.096 0.068 0.07"/></geometry><material name="white"/></visual>
    <collision><origin xyz="0.017 0 0.035"/><geometry><box size="0.096 0.068 0.07"/></geometry></collision>
    <visual><origin xyz="0.0165 0 0.00775"/><geometry><box size="0.079 0.112 0.0155"/></geometry><material name="white"/></visual>
    <collision><origin xyz="0.0165 0 0.00775"/><geometry><box size="0.079 0.112 0.0155"/></geometry></collision>
  </link>
  <joint name="shoulder_pan" type="revolute">
    <parent link="base"/><child link="shoulder"/><origin xyz="0.0388353 0 0.0624" rpy="3.1415926536 0 3.1415926536"/>
    <axis xyz="0 0 1"/><limit lower="-1.92" upper="1.92" effort="1.6" velocity="4.7"/>
  </joint>
  <link name="shoulder">
    <inertial><origin xyz="-0.016 0.001 0.002"/><mass value="0.1"/><inertia ixx="0.0001" iyy="0.0001" izz="0.0001" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="-0.0315 0.001 -0.009"/><geometry><box size="0.039 0.056 0.112"/></geometry><material name="white"/></visual>
    <collision><origin xyz="-0.0315 0.001 -0.009"/><geometry><box size="0.039 0.056 0.112"/></geometry></collision>
    <visual><origin xyz="0.00025 0 0.013"/><geometry><box size="0.0245 0.053 0.068"/></geometry><material name="white"/></visual>
    <collision><origin xyz="0.00025 0 0.013"/><geometry><box size="0.0245 0.053 0.068"/></geometry></collision>
  </link>
  <joint name="shoulder_lift" type="revolute">
    <parent link="shoulder"/><child link="upper_arm"/><origin xyz="-0.0303992 -0.0182778 -0.0542" rpy="-1.5707963268 -1.5707963268 0"/>
    <axis xyz="0 0 1"/><limit lower="-1.81" upper="1.81" effort="1.6" velocity="4.7"/>
  </joint>
  <link name="upper_arm">
    <inertial><origin xyz="-0.074 -0.007 0.019"/><mass value="0.103"/><inertia ixx="0.0001" iyy="0.0001" izz="0.0001" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="-0.038 0 0.02025"/><geometry><box size="0.1 0.024 0.0675"/></geometry><material name="white"/></visual>
    <collision><origin xyz="-0.038 0 0.02025"/><geometry><box size="0.1 0.024 0.0675"/></geometry></collision>
    <visual><origin xyz="-0.10925 -0.01325 0.01825"/><geometry><box size="0.0425 0.0505 0.0505"/></geometry><material name="white"/></visual>
    <collision><origin xyz="-0.10925 -0.01325 0.01825"/><geometry><box size="0.0425 0.0505 0.0505"/></geometry></collision>
  </link>
  <joint name="elbow_flex" type="revolute">
    <parent link="upper_arm"/><child link="forearm"/><origin xyz="-0.11257 -0.028 0" rpy="0 0 1.5707963268"/>
    <axis xyz="0 0 1"/><limit lower="-1.7" upper="1.7" effort="1.6" velocity="4.7"/>
  </joint>
  <link name="forearm">
    <inertial><origin xyz="-0.078 0.002 0.02"/><mass value="0.104"/><inertia ixx="0.0001" iyy="0.0001" izz="0.0001" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="-0.0385 0 0.02025"/><geometry><box size="0.101 0.024 0.0645"/></geometry><material name="white"/></visual>
    <collision><origin xyz="-0.0385 0 0.02025"/><geometry><box size="0.101 0.024 0.0645"/></geometry></collision>
    <visual><origin xyz="-0.11725 0.0035 0.02"/><geometry><box size="0.0565 0.037 0.057"/></geometry><material name="white"/></visual>
    <collision><origin xyz="-0.11725 0.0035 0.02"/><geometry><box size="0.0565 0.037 0.057"/></geometry></collision>
  </link>
  <joint name="wrist_flex" type="revolute">
    <parent link="forearm"/><child link="wrist"/><origin xyz="-0.1349 0.0052 0" rpy="0 0 -1.5707963268"/>
    <axis xyz="0 0 1"/><limit lower="-1.7" upper="1.7" effort="1.6" velocity="4.7"/>
  </joint>
  <link name="wrist">
    <inertial><origin xyz="-0.002 -0.027 0.022"/><mass value="0.079"/><inertia ixx="5e-05" iyy="5e-05" izz="5e-05" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="-0.002 -0.027 0.02225"/><geometry><box size="0.036 0.078 0.0625"/></geometry><material name="white"/></visual>
    <collision><origin xyz="-0.002 -0.027 0.02225"/><geometry><box size="0.036 0.078 0.0625"/></geometry></collision>
  </link>
  <joint name="wrist_roll" type="revolute">
    <parent link="wrist"/><child link="hand"/><origin xyz="0 -0.0611 0.0181" rpy="1.5707963268 0.0486795 3.1415926536"/>
    <axis xyz="0 0 1"/><limit lower="-2.84" upper="2.84" effort="1.6" velocity="4.7"/>
  </joint>
  <link name="hand">
    <inertial><origin xyz="-0.002 -0.002 -0.02"/><mass value="0.075"/><inertia ixx="3e-05" iyy="3e-05" izz="3e-05" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="-0.0025 -0.002 -0.02025"/><geometry><box size="0.066 0.052 0.0425"/></geometry><material name="white"/></visual>
    <collision><origin xyz="-0.0025 -0.002 -0.02025"/><geometry><box size="0.066 0.052 0.0425"/></geometry></collision>
  </link>
  <joint name="jaw_mount" type="fixed">
    <parent link="hand"/><child link="fixed_jaw"/><origin xyz="0 0 0" rpy="0 0 0"/>
  </joint>
  <link name="fixed_jaw">
    <inertial><origin xyz="-0.019 0 -0.073"/><mass value="0.012"/><inertia ixx="0.0001" iyy="0.0001" izz="0.0001" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="-0.0244 0 -0.052"/><geometry><box size="0.0222 0.027 0.021"/></geometry><material name="black"/></visual>
    <collision><origin xyz="-0.0244 0 -0.052"/><geometry><box size="0.0222 0.027 0.021"/></geometry></collision>
    <visual><origin xyz="-0.0193 0 -0.07325"/><geometry><box size="0.0154 0.018 0.0215"/></geometry><material name="black"/></visual>
    <collision><origin xyz="-0.0193 0 -0.07325"/><geometry><box size="0.0154 0.018 0.0215"/></geometry></collision>
    <visual><origin xyz="-0.01405 0 -0.0942"/><geometry><box size="0.0123 0.015 0.0204"/></geometry><material name="black"/></visual>
    <collision><origin xyz="-0.01405 0 -0.0942"/><geometry><box size="0.0123 0.015 0.0204"/></geometry></collision>
  </link>
  <joint name="gripper" type="revolute">
    <parent link="hand"/><child link="jaw"/><origin xyz="0.0202 0.0188 -0.0234" rpy="1.5707963268 0 0"/>
    <axis xyz="0 0 1"/><limit lower="-0.1745" upper="0.45" effort="1.6" velocity="4.7"/>
  </joint>
  <link name="jaw">
    <inertial><origin xyz="-0.002 -0.041 0.019"/><mass value="0.012"/><inertia ixx="0.0001" iyy="0.0001" izz="0.0001" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 -0.0085 0.019"/><geometry><box size="0.02 0.037 0.048"/></geometry><material name="white"/></visual>
    <collision><origin xyz="0 -0.0085 0.019"/><geometry><box size="0.02 0.037 0.048"/></geometry></collision>
    <visual><origin xyz="-0.00065 -0.0435 0.0189"/><geometry><box size="0.0153 0.033 0.0208"/></geometry><material name="black"/></visual>
    <collision><origin xyz="-0.00065 -0.0435 0.0189"/><geometry><box size="0.0153 0.033 0.0208"/></geometry></collision>
    <visual><origin xyz="-0.00465 -0.071 0.0189"/><geometry><box size="0.0153 0.022 0.0148"/></geometry><material name="black"/></visual>
    <collision><origin xyz="-0.00465 -0.071 0.0189"/><geometry><box size="0.0153 0.022 0.0148"/></geometry></collision>
  </link>
  <joint name="tool_mount" type="fixed">
    <parent link="hand"/><child link="tool"/><origin xyz="0.0125 0 -0.1005" rpy="3.1415926536 0 0"/>
  </joint>
  <link name="tool">
    <inertial><origin xyz="0 0 0"/><mass value="0"/><inertia ixx="0" iyy="0" izz="0" ixy="0" ixz="0" iyz="0"/></inertial>
  </link>
</robot>
