apiVersion: v2
name: glovebox
description: Isolated browsers and code sandboxes for agents
type: application
version: 0.1.0
appVersion: 0.1.0
# For appArmorProfile, and a hook that sleeps.
kubeVersion: ">=1.30.0-0"
