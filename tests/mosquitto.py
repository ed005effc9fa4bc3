"""Runs mosquitto on loopback, and subscribes to it."""

import getpass
import json
import os
import shutil
import socket
import subprocess
import threading
from contextlib import contextmanager

from paho.mqtt.client import Client, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion

from tests.service import wait_until

MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
USERNAME, PASSWORD = "faceroll", "s3cret/#@:"


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Broker:
    """Requires a password, and keeps its retained messages across a restart."""

    def __init__(self, directory, extra_configuration=""):
        self.port = find_free_port()
        self.url = f"mqtt://{USERNAME}:s3cret%2F%23%40%3A@127.0.0.1:{self.port}"
        password_file = directory / "passwords"
        command = ["mosquitto_passwd", "-b", "-c", password_file, USERNAME, PASSWORD]
        subprocess.run(command, check=True)
        self._configuration_file = directory / "mosquitto.conf"
        self._configuration_file.write_text(
            f"user {getpass.getuser()}\npassword_file {password_file}\nlog_dest none\n"
            f"persistence true\npersistence_location {directory}/\n"
            f"listener {self.port} 127.0.0.1\n{extra_configuration}\n"
        )

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def start(self):
        self.process = subprocess.Popen([MOSQUITTO, "-c", self._configuration_file])

        def is_listening():
            assert self.process.poll() is None
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        wait_until(is_listening)

    def stop(self):
        self.process.terminate()
        self.process.wait()

    @contextmanager
    def subscribe(self):
        subscriber = Subscriber(self.port)
        try:
            yield subscriber
        finally:
            subscriber.client.disconnect()
            subscriber.client.loop_stop()

    def read_retained(self):
        with self.subscribe() as subscriber:
            # The broker sends retained messages before any that is published afterwards.
            subscriber.client.publish("faceroll/marker", b"", qos=1)
            wait_until(lambda: subscriber.list_payloads("/marker"))
            return {m.topic: m.payload for m in subscriber.messages if m.retain}


class Subscriber:
    def __init__(self, port):
        self.messages, subscribed = [], threading.Event()
        self.client = client = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5)
        client.username_pw_set(USERNAME, PASSWORD)
        client.on_message = lambda _, __, message: self.messages.append(message)
        client.on_subscribe = lambda *_: subscribed.set()
        client.connect("127.0.0.1", port)
        client.subscribe("#", qos=1)
        client.loop_start()
        assert subscribed.wait(60)

    def list_payloads(self, topic_suffix):
        return [m.payload for m in self.messages if m.topic.endswith(topic_suffix)]

    def wait_for_json(self, topic_suffix, count=1):
        wait_until(lambda: len(self.list_payloads(topic_suffix)) >= count)
        return [json.loads(payload) for payload in self.list_payloads(topic_suffix)]
