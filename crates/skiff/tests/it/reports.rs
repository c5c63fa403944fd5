//! Behaviour that public bug reports showed to matter, as Kubernetes has it.
