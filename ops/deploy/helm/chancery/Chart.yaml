apiVersion: v2
name: chancery
description: A self-hosted runtime for AI agents that act on real systems
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.33.0-0"
