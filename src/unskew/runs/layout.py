"""The names in a run folder."""

RECORD = "run.json"
MODEL = "model.safetensors"
PREDICTIONS = "predictions.csv"
SPLITS = "splits.csv"
HISTORY = "history.csv"
SPEEDS = "speeds.csv"
SLICES = "slices.csv"
REPORT = "report.html"

EXAMPLES = "state/examples"
VALIDATION_PREDICTIONS = "state/validation-predictions.npz"  # "<method>/<trial>": epochs × validation rows
SPEEDS_BY_EPOCH = "state/speeds.npy"  # epochs × training rows
SEEN_IMAGES = "state/seen-images.npy"  # the digests of the images that pretraining saw
LOGS = "logs"  # of --logger and --slurm
RUNS = "runs"  # of reproduce: <data>/<method>/seed-<n>/{pretrain,train}, each a run folder
UNFINISHED = "state/unfinished"  # checkpoints and finished trials, until the results are in place

# All that a finished run may hold. Nothing else in its folder is ever replaced or deleted.
RESULTS = (
    MODEL,
    PREDICTIONS,
    SPLITS,
    HISTORY,
    SPEEDS,
    SLICES,
    REPORT,
    EXAMPLES,
    VALIDATION_PREDICTIONS,
    SPEEDS_BY_EPOCH,
    SEEN_IMAGES,
    RECORD,
)
