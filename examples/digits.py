"""Train a small convolutional classifier on scikit-learn's 8x8 digits.

Needs `pip install ".[examples]"`.
"""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tqdm import trange

import s2sgrad as sg
from s2sgrad import nn

EPOCHS, BATCH, RATE = 20, 32, 3e-3


def new_model(rng):
    return nn.Sequential(
        [
            nn.Conv.init(rng, (3, 3), 1, 16, activation=nn.relu, padding="same"),
            nn.Conv.init(rng, (3, 3), 16, 32, activation=nn.relu, padding="same"),
            nn.MaxPool(2),
            nn.Flatten(),
            nn.Dense.init(rng, 4 * 4 * 32, 10),
        ]
    )


@sg.differentiate
def cross_entropy(model, images, labels):
    log_chances = nn.log_softmax(model(images))
    return -log_chances[np.arange(len(labels)), labels].mean()


class Adam:
    """The gradient of a model is a model, so `tree_map` can pair their arrays."""

    def __init__(self, model):
        self.steps = 0
        self.mean = self.square = sg.tree_map(np.zeros_like, model)

    def step(self, model, gradient):
        self.steps += 1
        self.mean = sg.tree_map(lambda m, g: 0.9 * m + 0.1 * g, self.mean, gradient)
        self.square = sg.tree_map(lambda s, g: 0.999 * s + 0.001 * g * g, self.square, gradient)
        rate = RATE * (1 - 0.999**self.steps) ** 0.5 / (1 - 0.9**self.steps)
        return sg.tree_map(
            lambda p, m, s: p - rate * m / (np.sqrt(s) + 1e-8), model, self.mean, self.square
        )


def main():
    digits = load_digits()
    images = (digits.images[..., None] / 16).astype(np.float32)
    train_images, test_images, train_labels, test_labels = train_test_split(
        images, digits.target, test_size=0.25, random_state=0, stratify=digits.target
    )
    rng = np.random.default_rng(0)
    model = new_model(rng)
    optimizer = Adam(model)
    with trange(EPOCHS, desc="training", unit="epoch") as epochs:
        for _ in epochs:
            losses = []
            order = rng.permutation(len(train_images))
            for batch in np.array_split(order, len(order) // BATCH):
                loss, gradient = cross_entropy.value_and_grad(
                    model, train_images[batch], train_labels[batch]
                )
                model = optimizer.step(model, gradient)
                losses.append(loss)
            epochs.set_postfix(loss=f"{np.mean(losses):.4f}")
    accuracy = np.mean(model(test_images).argmax(1) == test_labels)
    print(f"test accuracy: {accuracy:.1%} of {len(test_labels)} images")


if __name__ == "__main__":
    main()
