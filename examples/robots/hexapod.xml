<!-- A hexapod of 2 kg on torque motors, in radians, drawn flat with its legs straight out. -->
<mujoco model="hexapod">
  <compiler angle="radian"/>
  <default>
    <joint axis="0 1 0" damping="0.05" armature="0.002"/>
    <motor gear="1.5" ctrlrange="-1 1"/>
    <geom type="capsule" rgba=".2 .5 .7 1"/>
    <default class="yaw"><joint axis="0 0 1" range="-0.7 0.7"/></default>
    <default class="lift"><joint range="-1.4 1.4"/></default>
    <default class="knee"><joint range="-0.2 2.4"/></default>
    <default class="coxa"><geom fromto="0 0 0 0.04 0 0" size="0.013" mass="0.07" rgba=".2 .2 .2 1"/></default>
    <default class="femur"><geom fromto="0 0 0 0.07 0 0" size="0.01" mass="0.07"/></default>
    <default class="tibia"><geom fromto="0 0 0 0.11 0 0" size="0.007" mass="0.03"/></default>
  </default>
  <worldbody>
    <body name="thorax" pos="0 0 0.02">
      <freejoint/>
      <geom type="box" size="0.09 0.05 0.02" mass="1"/>
      <body name="front_left_coxa" pos="0.08 0.045 0" euler="0 0 0.8727">
        <joint name="front_left_yaw" class="yaw"/>
        <geom class="coxa"/>
        <body name="front_left_femur" pos="0.04 0 0">
          <joint name="front_left_lift" class="lift"/>
          <geom class="femur"/>
          <body name="front_left_tibia" pos="0.07 0 0">
            <joint name="front_left_knee" class="knee"/>
            <geom class="tibia"/>
          </body>
        </body>
      </body>
      <body name="middle_left_coxa" pos="0 0.06 0" euler="0 0 1.5708">
        <joint name="middle_left_yaw" class="yaw"/>
        <geom class="coxa"/>
        <body name="middle_left_femur" pos="0.04 0 0">
          <joint name="middle_left_lift" class="lift"/>
          <geom class="femur"/>
          <body name="middle_left_tibia" pos="0.07 0 0">
            <joint name="middle_left_knee" class="knee"/>
            <geom class="tibia"/>
          </body>
        </body>
      </body>
      <body name="hind_left_coxa" pos="-0.08 0.045 0" euler="0 0 2.2689">
        <joint name="hind_left_yaw" class="yaw"/>
        <geom class="coxa"/>
        <body name="hind_left_femur" pos="0.04 0 0">
          <joint name="hind_left_lift" class="lift"/>
          <geom class="femur"/>
          <body name="hind_left_tibia" pos="0.07 0 0">
            <joint name="hind_left_knee" class="knee"/>
            <geom class="tibia"/>
          </body>
        </body>
      </body>
      <body name="front_right_coxa" pos="0.08 -0.045 0" euler="0 0 -0.8727">
        <joint name="front_right_yaw" class="yaw"/>
        <geom class="coxa"/>
        <body name="front_right_femur" pos="0.04 0 0">
          <joint name="front_right_lift" class="lift"/>
          <geom class="femur"/>
          <body name="front_right_tibia" pos="0.07 0 0">
            <joint name="front_right_knee" class="knee"/>
            <geom class="tibia"/>
          </body>
        </body>
      </body>
      <body name="middle_right_coxa" pos="0 -0.06 0" euler="0 0 -1.5708">
        <joint name="middle_right_yaw" class="yaw"/>
        <geom class="coxa"/>
        <body name="middle_right_femur" pos="0.04 0 0">
          <joint name="middle_right_lift" class="lift"/>
          <geom class="femur"/>
          <body name="middle_right_tibia" pos="0.07 0 0">
            <joint name="middle_right_knee" class="knee"/>
            <geom class="tibia"/>
          </body>
        </body>
      </body>
      <body name="hind_right_coxa" pos="-0.08 -0.045 0" euler="0 0 -2.2689">
        <joint name="hind_right_yaw" class="yaw"/>
        <geom class="coxa"/>
        <body name="hind_right_femur" pos="0.04 0 0">
          <joint name="hind_right_lift" class="lift"/>
          <geom class="femur"/>
          <body name="hind_right_tibia" pos="0.07 0 0">
            <joint name="hind_right_knee" class="knee"/>
            <geom class="tibia"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="front_left_yaw"/>
    <motor joint="front_left_lift"/>
    <motor joint="front_left_knee"/>
    <motor joint="middle_left_yaw"/>
    <motor joint="middle_left_lift"/>
    <motor joint="middle_left_knee"/>
    <motor joint="hind_left_yaw"/>
    <motor joint="hind_left_lift"/>
    <motor joint="hind_left_knee"/>
    <motor joint="front_right_yaw"/>
    <motor joint="front_right_lift"/>
    <motor joint="front_right_knee"/>
    <motor joint="middle_right_yaw"/>
    <motor joint="middle_right_lift"/>
    <motor joint="middle_right_knee"/>
    <motor joint="hind_right_yaw"/>
    <motor joint="hind_right_lift"/>
    <motor joint="hind_right_knee"/>
  </actuator>
</mujoco>
