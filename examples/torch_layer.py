"""A simulator with loops and branches as one layer of a PyTorch model.

The network learns how to throw a ball, through air and off the ground, so that it ends at a goal.
"""

import numpy as np
import torch

import s2sgrad as sg


def flight(velocity, drag, steps=100, dt=0.02):
    x, y, vx, vy = 0.0, 1.0, velocity[0], velocity[1]
    for _ in range(steps):
        speed = np.hypot(vx, vy)
        vx -= dt * drag * speed * vx
        vy -= dt * (drag * speed * vy + 9.8)
        if y < 0:
            vy -= dt * (400 * y + 8 * vy)  # The ground is a damped spring.
        x, y = x + dt * vx, y + dt * vy
    return x


class Thrower(torch.nn.Module):
    def __init__(self):
        super().__init__()
        layers = torch.nn.Linear(1, 16), torch.nn.Tanh(), torch.nn.Linear(16, 2)
        self.aim = torch.nn.Sequential(*layers).double()
        self.throw = sg.interop.to_torch(sg.vmap(flight, (0, None)))

    def forward(self, goals):
        return self.throw(self.aim(goals[:, None]), 0.05)


def train(steps=400):
    torch.manual_seed(0)
    model, goals, losses = Thrower(), torch.linspace(1, 5, 32, dtype=torch.float64), []
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(steps):
        optimizer.zero_grad()
        loss = torch.mean((model(goals) - goals) ** 2)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses[0], losses[-1]


if __name__ == "__main__":
    first, last = train()
    print(f"the typical miss fell from {first**0.5:.2f} m to {last**0.5:.3f} m")
