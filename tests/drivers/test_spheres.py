import numpy as np
import pybullet_data
import pytest
import trimesh
import yaml

from tests.support import SAMPLES, panda, vla


def outside(points, spheres):
    spheres = np.array(spheres)
    return (np.linalg.norm(points[:, None] - spheres[:, :3], axis=2) - spheres[:, 3]).min(axis=1).max()


@pytest.mark.parametrize("link", [*(f"link{number}" for number in range(8)), "hand"])
def test_the_pandas_spheres_enclose_its_meshes(link):
    hull = trimesh.load_mesh(
        f"{pybullet_data.getDataPath()}/franka_panda/meshes/collision/{link}.obj"
    ).convex_hull
    points = np.concatenate([hull.vertices, trimesh.sample.sample_surface(hull, 5000, seed=1)[0]])
    assert outside(points, panda().robot.spheres[link]) < 1e-3


@pytest.mark.parametrize(("link", "side"), [("left_finger", 1), ("right_finger", -1)])
def test_they_enclose_each_finger_at_any_opening(link, side):
    points = np.random.default_rng(0).uniform((-0.01, 0, 0), (0.01, 0.05, 0.054), (5000, 3)) * (1, side, 1)
    assert outside(points, panda().robot.spheres[link]) < 1e-3


def test_vla_spheres_covers_a_users_urdf(tmp_path):
    wand = '<link name="wand"><collision><origin xyz="0.1 0 0"/><geometry>{}</geometry></collision></link>'
    urdf = (SAMPLES / "v1/gantry.urdf").read_text().replace('<link name="wand"/>', wand)
    (tmp_path / "arm.urdf").write_text(urdf.format('<box size="0.2 0.04 0.04"/>'))
    spheres = yaml.safe_load(vla("spheres", tmp_path / "arm.urdf", "--tool", "tip").stdout)["spheres"]["wand"]
    assert (
        outside(np.random.default_rng(0).uniform((0, -0.02, -0.02), (0.2, 0.02, 0.02), (2000, 3)), spheres)
        < 0
    )
    assert max(row[3] for row in spheres) <= 0.02 + 0.025

    (tmp_path / "arm.urdf").write_text(urdf.format('<mesh filename="package://gone.stl"/>'))
    done = vla("spheres", tmp_path / "arm.urdf", "--tool", "tip")
    assert done.returncode == 2 and "gone.stl" in done.stderr and "--meshes" in done.stderr
