"""A model of your own: python -m tune.search examples/my_model.py:MyNet --space examples/my_space.toml"""

from torch import Tensor, nn


class MyNet(nn.Module):
    """Maps frames (batch, 2, length) to logits (batch, classes).

    `classes` and `length` are filled in from the dataset. Every other argument is a hyperparameter.
    """

    def __init__(self, classes: int, width: int = 32, depth: int = 3, kernel: int = 5, dropout: float = 0.1):
        super().__init__()
        layers = []
        for layer in range(depth):
            layers += [
                nn.Conv1d(width if layer else 2, width, kernel, padding="same", bias=False),
                nn.BatchNorm1d(width),
                nn.ReLU(),
                nn.MaxPool1d(2),
            ]
        self.features = nn.Sequential(*layers)
        self.head = nn.Sequential(nn.Dropout(dropout), nn.Linear(width, classes))

    def forward(self, iq: Tensor) -> Tensor:
        return self.head(self.features(iq).mean(2))
