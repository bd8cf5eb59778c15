"""Goes from a LeRobot folder to the batches that a policy trains on. It needs framefeed[arrow].

python examples/robot_policy.py path/to/lerobot-dataset
"""

import sys

import framefeed as ff

if len(sys.argv) != 2:
    sys.exit(__doc__)

dataset = ff.open_dataset(sys.argv[1])
past, future = [-1 / dataset.fps, 0], [step / dataset.fps for step in range(16)]
window = ff.Window({**dict.fromkeys(dataset.cameras, past), "action": future})
options = {"transform": ff.Resize((224, 224)), "layout": "TCHW", "dtype": "float32"}
for batch in ff.Loader(dataset, window, batch_size=32, **options):  # device="cuda" gives tensors
    print({key: getattr(values, "shape", len(values)) for key, values in batch.to_dict().items()})
