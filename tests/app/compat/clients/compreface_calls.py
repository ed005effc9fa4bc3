# /// script
# dependencies = ["compreface-sdk==0.6.0", "urllib3<2"]
# ///
"""Every call of compreface-sdk: compreface_calls.py PORT KEY, in a directory of photos."""

import sys
from pathlib import Path

from compreface import CompreFace

port, key = sys.argv[1:]
options = {"limit": 0, "det_prob_threshold": 0.8, "prediction_count": 2, "status": True}
server = CompreFace("http://127.0.0.1", port, {**options, "face_plugins": "age, landmarks"})
recognition = server.init_face_recognition(key)
faces, subjects = recognition.get_face_collection(), recognition.get_subjects()

assert subjects.add("Ada L") == {"subject": "Ada L"}
assert subjects.add("ada l")["code"] == 43
first = faces.add("1-1.png", "Ada L")
assert first["subject"] == "Ada L"
second = faces.add(Path("1-2.png").read_bytes(), "Ada L")
faces.add("2-1.png", "Bo"), faces.add("3-1.png", "Cy"), faces.add("3-2.png", "Cyrus")
assert faces.add("wall.jpg", "Bo")["code"] == 28
assert faces.add("pair.png", "Bo")["code"] == 31
assert faces.list()["faces"][:2] == [first, second]

response = recognition.recognize("pair.png")
known, impostor = response["result"]
assert known["subjects"][0]["subject"] == "Ada L"
assert known["subjects"][0]["similarity"] >= 0.9 > 0.4 > known["subjects"][1]["similarity"]
assert impostor["subjects"][0]["similarity"] < 0.4
assert set(known) == {"box", "subjects", "landmarks", "execution_time"}
assert (
    set(response["plugins_versions"]) == set(known["execution_time"]) == {"detector", "calculator"}
)

known, impostor = faces.verify("pair.png", first["image_id"])["result"]
assert known["subject"] == "Ada L"
assert known["similarity"] >= 0.9 > 0.4 > impostor["similarity"]
detected = server.init_face_detection(key).detect("pair.png")["result"]
assert [face["box"] for face in detected] == [known["box"], impostor["box"]]
[verified] = server.init_face_verification(key).verify("1-1.png", "pair.png")["result"]
assert [face["similarity"] >= 0.7 for face in verified["face_matches"]] == [True, False]
assert {"source_image_face", "plugins_versions"} <= set(verified)

assert subjects.update("Cyrus", "cy") == subjects.update("Bo", "Bob") == {"updated": True}
assert subjects.update("Bob", "Bob") == {"updated": False}
assert subjects.list() == {"subjects": ["Ada L", "Bob", "Cy"]}
assert faces.delete(second["image_id"]) == second
assert faces.delete("")["code"] == 26
assert faces.delete_all("Cy") == {"deleted": 2}
assert subjects.delete("Bob") == {"subject": "Bob"}
assert subjects.delete_all() == {"deleted": 1}
assert recognition.recognize("1-1.png")["result"][0]["subjects"] == []
