name: aedstream
version: "0.4.0"
slug: aedstream
description: Binary sensors for the sounds that a microphone or a camera hears
arch: [aarch64, amd64]
startup: application
audio: true
# Your own settings may name another broker.
services: ["mqtt:want"]
# For /share/aedstream/aedstream.toml, your own models, and a store.
map: ["share:rw"]
options:
  inputs: []
  labels: alarm,smoke_alarm,co_alarm,low_battery,baby_cry,dog_bark,doorbell,glass_break,knock
  sensitivity: 0.5
schema:
  inputs: [password]
  labels: str
  sensitivity: float(0,1)
