"""The papers' experiments, built from the public API alone."""

from jaxneuro.studies import chaos_control, hopfield

STUDIES = {"hopfield": hopfield.study, "chaos-control": chaos_control.study}
