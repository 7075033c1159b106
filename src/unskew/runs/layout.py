"""The names of the files in a run folder."""

RECORD = "run.json"
MODEL = "model.safetensors"
PREDICTIONS = "predictions.csv"
SPLITS = "splits.csv"
HISTORY = "history.csv"
SPEEDS = "speeds.csv"
SLICES = "slices.csv"
HEATMAPS = "heatmaps.npz"
REPORT = "report.html"
ANSWERS = "answers.jsonl"  # the log of annotate. It is no result, so nothing replaces it
DEMO_SCAN, DEMO_HEATMAPS = "scan", "heatmaps"  # the runs that `demo` makes inside its comparison

BASELINE = "state/baseline.safetensors"  # the baseline of a comparison that recommends another method
EXAMPLES = "state/examples"
VALIDATION_PREDICTIONS = "state/validation-predictions.npz"  # only in runs of earlier releases
SPEEDS_BY_EPOCH = "state/speeds.npy"  # epochs × training rows
SEEN_IMAGES = "state/seen-images.npy"  # hashes of the images that the weights were trained on
AUDITED_TABLE = "state/audited-table.parquet"  # the table that audit read, for discover
FEATURES = "state/features.npy"  # features that scan or discover got as an array, for the command that it suggests
LOGS = "logs"  # written by --logger and --slurm
RUNS = "runs"  # written by reproduce: <data>/<method>/seed-<n>/{pretrain,train}, each a run folder
UNFINISHED = "state/unfinished"  # checkpoints and finished trials, deleted when the run finishes

# Every file that a finished run may hold. Nothing else in its folder is ever replaced or deleted.
RESULTS = (
    MODEL,
    PREDICTIONS,
    SPLITS,
    HISTORY,
    SPEEDS,
    SLICES,
    HEATMAPS,
    REPORT,
    BASELINE,
    EXAMPLES,
    VALIDATION_PREDICTIONS,
    SPEEDS_BY_EPOCH,
    SEEN_IMAGES,
    AUDITED_TABLE,
    FEATURES,
    RECORD,
)
