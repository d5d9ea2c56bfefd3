"""Records what kept a call's launches from being captured, and explains it."""

from dataclasses import dataclass, field


@dataclass
class HiddenLaunches:
    """What ran in a call in place of a launch.

    `interpreted` has the name of each kernel that was given to Triton's interpreter.
    `ran_eagerly` is true if a function from `torch.compile` ran as it is written.
    """

    interpreted: set[str] = field(default_factory=set)
    ran_eagerly: bool = False

    def explanation(self, launched: bool = False) -> str:
        """Why launches are missing, in whole sentences, or "" if no cause is known.

        Pass `launched` if some launches were captured. A compiled function is then no
        cause, since its own kernels are launched even when it runs eagerly.
        """
        causes = []
        if self.interpreted:
            causes.append(
                f"Triton's interpreter took {', '.join(sorted(self.interpreted))} and "
                "made no launch, because TRITON_INTERPRET was set when @triton.jit "
                "ran. Unset it, and start Python again."
            )
        if self.ran_eagerly and not launched:
            causes.append(
                "A function from torch.compile was run eagerly, as it is written, so "
                "the kernels that the compiler would generate were never made. To get "
                "their source, run it on a GPU with TORCH_LOGS=output_code."
            )
        return " ".join(causes)
