"""Sizes past which a study is refused at once. docs/language.md lists them."""

STUDY_FILE_BYTES = 5_000_000
TABLE_FILE_BYTES = 1_000_000_000
UNPACKED_WORKBOOK_BYTES = 4_000_000_000
YAML_DEPTH = 20
YAML_VALUES = 1_000_000  # after aliases are expanded
EXTENDS_DEPTH = 10
EXPRESSION_CHARACTERS = 20_000
EXPRESSION_DEPTH = 200  # with deterministics written out
EXPRESSION_NODES = 50_000  # likewise
ENTRIES = 1_000  # in the sections of one model together
VALUE_ELEMENTS = 100_000_000
HYPOTHESES = 128
PARAMETERS = 5_000  # scalar elements
FINITE_STATES = 200_000
FINITE_STATES_BESIDE_CONTINUOUS = 256
STORED_DRAWS = 100_000_000  # chains x draws x parameters
ANALYSIS_POINTS = 2_000  # of a sensitivity grid or a sequential analysis
SAMPLE_SIZES = 1_000  # of a simulation or a benchmark
ROWS = 10_000_000  # at one of those sizes
DATA_SETS = 1_000_000  # of a simulation, at all its sizes together
BATCH_STUDIES = 100_000
WORKERS = 1_024  # local ones
COMPONENTS = 50  # of a mixture
ORDERED_ELEMENTS = 100
