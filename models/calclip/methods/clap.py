"""CLAP (Silva-Rodriguez et al., CVPR 2024): a probe held near the text of the classes that zero-shot knows."""

from collections.abc import Callable

import torch
from torch import Tensor

from calclip.methods.base import Weights
from calclip.methods.linear_probe import LinearProbe
from calclip.support.support_set import Support
from calclip.support.task import Task


class Clap(LinearProbe):
    def regulariser(self, weights: Weights, task: Task, support: Support) -> Callable[[], Tensor]:
        """mean_k lambda_k |w_k - t_k|^2, where lambda_k is zero-shot's mean probability of k on k's views."""
        labels = support.row_labels
        right = task.zero_shot(support.row_features).softmax(dim=1).gather(1, labels[:, None])[:, 0]
        trust = torch.zeros(len(task.classes)).scatter_reduce(0, labels, right, "mean", include_self=False)
        return lambda: (trust * (weights["prototypes"] - task.prototypes).square().sum(dim=1)).mean()
