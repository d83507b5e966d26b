"""Arms and cameras that speak their real wire protocols, with PyBullet behind them."""
