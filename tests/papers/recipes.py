OWN = """
[both]
attribute = "hospital"
image-size = 8

[train]
epochs = 2
pair = "0.05,0.001"
validation = "as-given"

[data.scans]
data = '{table}'

[methods]
upsample.train = {{ model = "mlp" }}
probe.pretrain = {{ model = "small-cnn", epochs = 2 }}
balanced-probe = {{ encoder = "probe", train = {{ method = "upsample" }} }}

[tables.Ours]
metrics = ["accuracy", "recall:North"]
published.scans.upsample = [0.9, 0.8]
"""


def own_recipe(folder, table, old="", new=""):
    """A user's recipe.toml on `scenes.scans`, with one piece of its text replaced."""
    assert old in OWN
    (folder / "recipe.toml").write_text(OWN.replace(old, new, 1).format(table=table))
    return folder / "recipe.toml"
