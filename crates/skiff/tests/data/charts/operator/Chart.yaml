apiVersion: v2
name: operator
description: Has the traits that keep popular charts from installing on simulated nodes.
version: 1.0.0
