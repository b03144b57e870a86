"""The papers' experiments, built from the public API alone."""

from jaxneuro.studies import chaos_control, fuzzy, hopfield, sacpso_rbf

STUDIES = {
    "hopfield": hopfield.study,
    "chaos-control": chaos_control.study,
    "sacpso-rbf": sacpso_rbf.study,
    "fuzzy": fuzzy.study,
}
