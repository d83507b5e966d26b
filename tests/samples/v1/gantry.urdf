<robot name="gantry">
<link name="base"/><link name="cart"/><link name="bracket"/><link name="wand"/><link name="tip"/>
<joint name="slide" type="prismatic"><parent link="base"/><child link="cart"/>
  <origin xyz="0 0 0.5"/><axis xyz="2 0 0"/></joint>
<joint name="bolt" type="fixed"><parent link="cart"/><child link="bracket"/><origin xyz="0 0.1 0"/></joint>
<joint name="swing" type="continuous"><parent link="bracket"/><child link="wand"/><axis xyz="0 0 1"/></joint>
<joint name="end" type="fixed"><parent link="wand"/><child link="tip"/><origin xyz="0.2 0 0"/></joint>
</robot>
