//! HTTP, the request pipeline, the verbs and discovery.
