select
    study,
    classifier,
    classifier_version,
    trained_at,
    len(trained_on) as records,
    unlearnt_states,
    accuracy,
    log_loss,
    calibration_error
from stored_heads
