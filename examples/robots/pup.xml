<!-- A hobby quadruped of 1.2 kg on position servos, in degrees, drawn with straight legs. -->
<mujoco model="pup">
  <default>
    <joint axis="0 1 0" damping="0.05" armature="0.001" frictionloss="0.01"/>
    <position kp="5" forcerange="-1 1"/>
    <default class="roll"><joint axis="1 0 0" range="-40 40"/></default>
    <default class="pitch"><joint range="-60 120"/></default>
    <default class="knee"><joint range="-150 0"/></default>
    <default class="servo"><geom type="box" size="0.018 0.012 0.016" mass="0.06" rgba=".2 .2 .2 1"/></default>
    <default class="thigh"><geom type="capsule" fromto="0 0 0 0 0 -0.08" size="0.011" mass="0.07" rgba=".9 .6 .1 1"/></default>
    <default class="shin"><geom type="capsule" fromto="0 0 0 0 0 -0.08" size="0.008" mass="0.02" rgba=".3 .3 .3 1"/></default>
  </default>
  <worldbody>
    <body name="body" pos="0 0 0.2">
      <freejoint/>
      <geom type="box" size="0.095 0.035 0.02" mass="0.6" rgba=".9 .6 .1 1"/>
      <body name="front_left_hip" pos="0.075 0.03 0">
        <joint name="front_left_roll" class="roll"/>
        <geom class="servo"/>
        <body name="front_left_thigh" pos="0 0.03 0">
          <joint name="front_left_pitch" class="pitch"/>
          <geom class="thigh"/>
          <body name="front_left_shin" pos="0 0 -0.08">
            <joint name="front_left_knee" class="knee"/>
            <geom class="shin"/>
          </body>
        </body>
      </body>
      <body name="front_right_hip" pos="0.075 -0.03 0">
        <joint name="front_right_roll" class="roll"/>
        <geom class="servo"/>
        <body name="front_right_thigh" pos="0 -0.03 0">
          <joint name="front_right_pitch" class="pitch"/>
          <geom class="thigh"/>
          <body name="front_right_shin" pos="0 0 -0.08">
            <joint name="front_right_knee" class="knee"/>
            <geom class="shin"/>
          </body>
        </body>
      </body>
      <body name="hind_left_hip" pos="-0.075 0.03 0">
        <joint name="hind_left_roll" class="roll"/>
        <geom class="servo"/>
        <body name="hind_left_thigh" pos="0 0.03 0">
          <joint name="hind_left_pitch" class="pitch"/>
          <geom class="thigh"/>
          <body name="hind_left_shin" pos="0 0 -0.08">
            <joint name="hind_left_knee" class="knee"/>
            <geom class="shin"/>
          </body>
        </body>
      </body>
      <body name="hind_right_hip" pos="-0.075 -0.03 0">
        <joint name="hind_right_roll" class="roll"/>
        <geom class="servo"/>
        <body name="hind_right_thigh" pos="0 -0.03 0">
          <joint name="hind_right_pitch" class="pitch"/>
          <geom class="thigh"/>
          <body name="hind_right_shin" pos="0 0 -0.08">
            <joint name="hind_right_knee" class="knee"/>
            <geom class="shin"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position joint="front_left_roll"/>
    <position joint="front_left_pitch"/>
    <position joint="front_left_knee"/>
    <position joint="front_right_roll"/>
    <position joint="front_right_pitch"/>
    <position joint="front_right_knee"/>
    <position joint="hind_left_roll"/>
    <position joint="hind_left_pitch"/>
    <position joint="hind_left_knee"/>
    <position joint="hind_right_roll"/>
    <position joint="hind_right_pitch"/>
    <position joint="hind_right_knee"/>
  </actuator>
</mujoco>
