//! What churn, stalled clients and damaged data do to the apiserver.
