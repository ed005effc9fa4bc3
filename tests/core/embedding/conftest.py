import pytest

from faceroll_core.detection.yunet import YuNetDetector
from faceroll_core.imaging.alignment import align_face
from faceroll_core.imaging.decoding import decode_image
from faceroll_core.model_registry import SFACE, YUNET
from tests.photos import require_shared_path


@pytest.fixture(scope="session")
def sface_path():
    return require_shared_path(f"models/{SFACE.name}")


@pytest.fixture(scope="session")
def cfp_chips():
    """Return three frontal color chips each of 24 people outside the bundled statistics."""
    detector = YuNetDetector(require_shared_path(f"models/{YUNET.name}"))
    people = sorted(require_shared_path("data/cfp").iterdir())[:24]
    paths = [path for person in people for path in sorted(person.iterdir())[:3]]
    images = [decode_image(path.read_bytes(), 10**7) for path in paths]
    return [align_face(image, detector.detect_faces(image)[0]) for image in images]
