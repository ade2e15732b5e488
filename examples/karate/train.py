"""Train model.onnx, a graph network that predicts how a group splits between two leaders.

It learns from club.json: the 34 members and 78 friendships of the karate club in W. W. Zachary,
"An Information Flow Model for Conflict and Fission in Small Groups", Journal of Anthropological
Research 33 (1977), as NetworkX numbers them. The club split between its instructor (member 0)
and its president (member 33).

Each layer mixes a member's state with the mean of their friends' states. No weight belongs to a
particular member, so the model runs on a graph of any size.
"""

from __future__ import annotations

import json
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

Matrix = NDArray[np.float64]

HERE = Path(__file__).parent
# The club that each member joined, as Zachary recorded it: 0 is the instructor's.
JOINED = np.array([int(side) for side in "0000000001000011001010111111111111"])
WIDTHS = [2, 16, 16, 2]
STEPS = 300
LEARNING_RATE = 0.01
WEIGHT_DECAY = 1e-3


@dataclass
class Layer:
    own: Matrix
    friends: Matrix


def mean_over_friends(friendships: NDArray[np.int64], members: int) -> Matrix:
    adjacency = np.zeros((members, members))
    np.add.at(adjacency, tuple(friendships.T), 1)
    adjacency += adjacency.T
    mean: Matrix = adjacency / np.maximum(adjacency.sum(axis=1, keepdims=True), 1)
    return mean


def forward(layers: list[Layer], mean: Matrix, leaders: Matrix) -> list[Matrix]:
    """Return each layer's input, and last the probability of each side."""
    states = [leaders]
    for layer in layers:
        mixed = states[-1] @ layer.own + mean @ states[-1] @ layer.friends
        states.append(np.maximum(mixed, 0))
    odds = np.exp(mixed - mixed.max(axis=1, keepdims=True))
    return [*states[:-1], odds / odds.sum(axis=1, keepdims=True)]


def gradient(layers: list[Layer], mean: Matrix, leaders: Matrix, sides: Matrix) -> list[Matrix]:
    """Of the cross-entropy, by each weight in order, over the members whose row is not zero."""
    *states, probability = forward(layers, mean, leaders)
    slope = (probability * sides.sum(axis=1, keepdims=True) - sides) / sides.sum()
    slopes: list[Matrix] = []
    for layer, state in zip(reversed(layers), reversed(states), strict=True):
        slopes = [state.T @ slope, (mean @ state).T @ slope, *slopes]
        slope = (slope @ layer.own.T + mean.T @ slope @ layer.friends.T) * (state > 0)
    return slopes


def train(mean: Matrix, leaders: Matrix, sides: Matrix) -> list[Layer]:
    generator = np.random.default_rng(0)
    layers = [
        Layer(*generator.normal(0, rows**-0.5, (2, rows, columns)))
        for rows, columns in pairwise(WIDTHS)
    ]
    weights = [weight for layer in layers for weight in (layer.own, layer.friends)]
    squares = [np.zeros_like(weight) for weight in weights]
    for step in range(STEPS):
        # The two sides trade names at every step, so that the model favors neither.
        order = [step % 2, 1 - step % 2]
        slopes = gradient(layers, mean, leaders[:, order], sides[:, order])
        for weight, square, slope in zip(weights, squares, slopes, strict=True):  # RMSProp
            slope += WEIGHT_DECAY * weight
            square += 0.1 * (slope**2 - square)
            weight -= LEARNING_RATE * slope / (np.sqrt(square) + 1e-8)
    return layers


def layer_text(k: int) -> str:
    return f"""
        sent{k} = Gather(state{k}, sender)
        sent_shape{k} = Shape(sent{k})
        places{k} = Expand(receiver_column, sent_shape{k})
        state_shape{k} = Shape(state{k})
        zeros{k} = ConstantOfShape(state_shape{k})
        sum{k} = ScatterElements<reduction = "add">(zeros{k}, places{k}, sent{k})
        mean{k} = Div(sum{k}, divisor)
        from_self{k} = MatMul(state{k}, own{k})
        from_friends{k} = MatMul(mean{k}, friends{k})
        mixed{k} = Add(from_self{k}, from_friends{k})
    """


def to_onnx(layers: list[Layer]) -> onnx.ModelProto:
    body = layer_text(0)
    for k in range(1, len(layers)):
        body += f"state{k} = Relu(mixed{k - 1})" + layer_text(k)
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        split (float[num_nodes, 2] leaders, int64[num_edges, 2] friendships)
            => (int64[num_nodes] side, float[num_nodes] confidence)
        <int64 first = {{0}}, int64 second = {{1}}, int64[1] columns = {{1}}, float one = {{1}}>
        {{
            a = Gather<axis = 1>(friendships, first)
            b = Gather<axis = 1>(friendships, second)
            sender = Concat<axis = 0>(a, b)
            receiver = Concat<axis = 0>(b, a)
            receiver_column = Unsqueeze(receiver, columns)

            members = Shape<end = 1>(leaders)
            no_friends = ConstantOfShape(members)
            messages = Shape(receiver)
            ones = Expand(one, messages)
            friend_count = ScatterElements<reduction = "add">(no_friends, receiver, ones)
            at_least_one = Max(friend_count, one)
            divisor = Unsqueeze(at_least_one, columns)

            state0 = Identity(leaders)
            {body}
            probability = Softmax(mixed{len(layers) - 1})
            side = ArgMax<axis = 1, keepdims = 0>(probability)
            confidence = ReduceMax<axes = [1], keepdims = 0>(probability)
        }}
    """)
    for k, layer in enumerate(layers):
        for name, weight in (("own", layer.own), ("friends", layer.friends)):
            tensor = numpy_helper.from_array(weight.astype(np.float32), f"{name}{k}")
            model.graph.initializer.append(tensor)
    onnx.checker.check_model(model, full_check=True)
    return model


def main() -> None:
    club = json.loads((HERE / "club.json").read_text())
    leaders = np.array(club["leaders"], dtype=np.float64)
    mean = mean_over_friends(np.array(club["friendships"]), len(leaders))
    sides = np.eye(2)[JOINED]
    held_out = slice(1, None, 2)
    sides[held_out] = 0

    layers = train(mean, leaders, sides)
    right = forward(layers, mean, leaders)[-1].argmax(axis=1)[held_out] == JOINED[held_out]
    print(f"right about {right.sum()} of the {right.size} members held out of training")
    onnx.save(to_onnx(layers), HERE / "model.onnx")


if __name__ == "__main__":
    main()
