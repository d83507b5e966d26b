"""What runs beside the arm: bundle, policy, and control loop. It needs neither torch nor PyBullet."""
