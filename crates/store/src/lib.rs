//! Revisions and the watch cache, over etcd or an embedded file.
