apiVersion: v2
name: holdfast
description: Keeps virtual IPs reachable on bare-metal Kubernetes
type: application
version: 0.1.0
appVersion: 0.1.0
# A DaemonSet's maxSurge is on by default from this release.
kubeVersion: ">=1.23.0-0"
