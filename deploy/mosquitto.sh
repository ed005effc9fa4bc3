#!/bin/sh
# Starts mosquitto with one account, "faceroll", whose password is MQTT_PASSWORD.
set -eu
: "${MQTT_PASSWORD:?must be set: the broker does not start without a password}"
directory=${MQTT_DATA_DIR:-/mosquitto/data}

umask 077
: >"$directory/passwords"
mosquitto_passwd -b "$directory/passwords" faceroll "$MQTT_PASSWORD"
cat >"$directory/mosquitto.conf" <<EOF
user $(id -un)
listener ${MQTT_LISTENER:-1883}
allow_anonymous false
password_file $directory/passwords
# Names stay off the disk. faceroll resends its retained messages whenever it connects.
persistence false
EOF
exec mosquitto -c "$directory/mosquitto.conf"
