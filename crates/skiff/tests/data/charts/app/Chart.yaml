apiVersion: v2
name: app
description: A server that needs a Secret, and a test.
version: 1.0.0
