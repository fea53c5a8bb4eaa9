<mujoco model="arm">
  <option timestep="0.01" iterations="1" ls_iterations="4"/>
  <default>
    <joint axis="0 0 1" damping="0.15" armature="0.005"/>
    <geom type="capsule" size="0.015" fromto="0 0 0 0.2 0 0" contype="0" conaffinity="0"/>
    <motor ctrlrange="-1 1" gear="0.6"/>
  </default>
  <worldbody>
    <light pos="0 0 1"/>
    <body name="upper">
      <joint name="shoulder"/>
      <geom/>
      <body name="lower" pos="0.2 0 0">
        <joint name="elbow"/>
        <geom/>
        <site name="tip" pos="0.2 0 0"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="shoulder"/>
    <motor joint="elbow"/>
  </actuator>
</mujoco>
