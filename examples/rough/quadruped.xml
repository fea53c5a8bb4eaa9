<mujoco model="quadruped on rough ground">
  <option timestep="0.004" iterations="2" ls_iterations="5">
    <flag eulerdamp="disable"/>
  </option>
  <asset>
    <hfield name="ground" nrow="256" ncol="256" size="10 10 0.06 0.1"/>
  </asset>
  <default>
    <geom type="capsule" size="0.02" contype="0" conaffinity="0"/>
    <joint range="-45 45" damping="0.5" armature="0.01"/>
    <position kp="30" gear="2"/>
    <default class="foot">
      <geom type="sphere" size="0.025" pos="0.1 0 -0.14" contype="1"/>
    </default>
  </default>
  <worldbody>
    <light pos="0 0 3"/>
    <geom name="ground" type="hfield" hfield="ground" conaffinity="1"/>
    <body name="trunk" pos="0 0 0.38">
      <freejoint/>
      <geom type="box" size="0.22 0.08 0.04"/>
      <replicate count="2" offset="-0.4 0 0">
        <replicate count="2" offset="0 -0.22 0">
          <body pos="0.2 0.11 0">
            <joint name="roll" axis="1 0 0"/>
            <joint name="hip" axis="0 1 0"/>
            <geom fromto="0 0 0 -0.1 0 -0.14"/>
            <body pos="-0.1 0 -0.14">
              <joint name="knee" axis="0 1 0"/>
              <geom fromto="0 0 0 0.1 0 -0.14"/>
              <geom class="foot"/>
            </body>
          </body>
        </replicate>
      </replicate>
    </body>
  </worldbody>
  <actuator>
    <position joint="roll"/>
    <position joint="hip"/>
    <position joint="knee"/>
  </actuator>
</mujoco>
