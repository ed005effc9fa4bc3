# /// script
# dependencies = ["deepstack-sdk==0.2.1", "deepstack-python==0.8", "opencv-python-headless<5"]
# [tool.uv]
# override-dependencies = ["opencv-python; sys_platform == 'never'"]
# ///
"""Every face call of deepstack-sdk and deepstack-python: deepstack_calls.py PORT KEY."""

import sys
from pathlib import Path

import cv2
import pytest
from deepstack import core
from deepstack_sdk import Face, ServerConfig

port, key = sys.argv[1:]
cv2.waitKey = lambda _: -1  # the SDK polls a keyboard, which a headless OpenCV lacks

sdk = Face(ServerConfig(f"http://127.0.0.1:{port}", api_key=key))
assert sdk.registerFace(["1-1.png", "wall.jpg", "1-2.png"], "Zoë & Co") is True
assert len(sdk.detectFace("pair.png", output="drawn.jpg")) == 2
assert [face.userid for face in sdk.recognizeFace("pair.png")] == ["Zoë & Co", "unknown"]
picture = cv2.imread("pair.png")
video = cv2.VideoWriter("pair.avi", cv2.VideoWriter_fourcc(*"MJPG"), 5, picture.shape[1::-1])
video.write(picture), video.release()
assert len(sdk.detectFaceVideo("pair.avi", output="out.mp4")[0]) == 2
assert next(iter(sdk.recognizeFaceVideo("pair.avi", output="out.mp4")[0])).userid == "Zoë & Co"
assert list(sdk.listFaces()) == ["Zoë & Co"]
with pytest.raises(Exception, match="Invalid image"):
    sdk.registerFace(["wall.jpg"], "Nobody")

home = core.DeepstackFace("127.0.0.1", port, api_key=key)
assert home.register("Bo", Path("2-1.png").read_bytes()) == "face added"
assert home.register("Bo", Path("2-2.png").read_bytes()) == "face updated"
pair = Path("pair.png").read_bytes()
assert len(home.detect(pair)) == 2
assert list(core.get_recognized_faces(home.recognize(pair))) == ["Zoë & Co"]
assert home.recognize(Path("wall.jpg").read_bytes()) == []
with pytest.raises(core.DeepstackException, match="401"):
    core.DeepstackFace("127.0.0.1", port).recognize(pair)

assert sdk.deleteFace("Zoë & Co") is sdk.deleteFace("Nobody") is True
assert list(sdk.listFaces()) == ["Bo"]
