"""Makes tiny nnU-Net models, and has nnU-Net itself segment some scans with them.

    python scripts/freeze_nnunet.py tests/runs/nnunet_oracle.zip

It needs `nnunetv2`, and not this package. The tests convert those models and must find the same
masks, so they need neither nnU-Net nor PyTorch.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import nibabel
import numpy as np
import torch
from nnunetv2.inference.export_prediction import export_prediction_from_logits
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer
from nnunetv2.utilities.plans_handling.plans_handler import PlansManager
from scipy import ndimage

LABELS = {"labels": {"background": 0, "kidney": 1, "tumour": 2}}
REGIONS = {
    "labels": {"background": 0, "kidney": [1, 2, 3], "masses": [2, 3], "tumour": 2, "ignore": 4},
    "regions_class_order": [1, 3, 2],
}
# The axes and spacing of each scan: with thick slices last, with thick slices first, and with none.
SCANS = {"LPS": (1.1, 0.9, 4.0), "IPL": (3.7, 1.0, 1.2), "RAS": (1.5, 1.3, 1.7)}


def configuration(schemes: list[str], masked: bool, spacing: list, patch: list) -> dict:
    resampling = {"is_seg": False, "order_z": 0, "force_separate_z": None}
    return {
        "preprocessor_name": "DefaultPreprocessor",
        "patch_size": patch,
        "spacing": spacing,
        "normalization_schemes": [f"{scheme}Normalization" for scheme in schemes],
        "use_mask_for_norm": [masked] * len(schemes),
        **{
            f"resampling_fn_{part}": "resample_data_or_seg_to_shape"
            for part in ("data", "seg", "probabilities")
        },
        "resampling_fn_data_kwargs": resampling | {"order": 3},
        "resampling_fn_seg_kwargs": resampling | {"order": 1, "is_seg": True},
        "resampling_fn_probabilities_kwargs": resampling | {"order": 1},
    }


def architecture(name: str, kernels: list, strides: list, **more: object) -> dict:
    rank = len(kernels[0])
    arguments = {
        "n_stages": len(kernels),
        "conv_op": f"torch.nn.modules.conv.Conv{rank}d",
        "kernel_sizes": kernels,
        "strides": strides,
        "conv_bias": True,
        "norm_op": f"torch.nn.modules.instancenorm.InstanceNorm{rank}d",
        "norm_op_kwargs": {"eps": 1e-5, "affine": True},
        "nonlin": "torch.nn.LeakyReLU",
        "nonlin_kwargs": {"inplace": True},
    }
    return {
        "architecture": {
            "network_class_name": f"dynamic_network_architectures.architectures.unet.{name}",
            "arch_kwargs": arguments | more,
            "_kw_requires_import": ["conv_op", "norm_op", "nonlin"],
        }
    }


MODELS = {
    "plain": {
        "folds": [0, 1],
        "mirror": (0, 1),
        "transpose": [2, 0, 1],
        "reader": "SimpleITKIO",
        "classes": LABELS,
        "configuration": configuration(["CT"], False, [2.0, 1.4, 1.2], [12, 16, 20])
        | architecture(
            "PlainConvUNet",
            [[1, 3, 3], [3, 3, 3]],
            [[1, 1, 1], [1, 2, 2]],
            features_per_stage=[4, 6],
            n_conv_per_stage=[1, 2],
            n_conv_per_stage_decoder=[1],
        ),
    },
    "residual": {
        "folds": ["all"],
        "mirror": None,
        "transpose": [0, 1, 2],
        "reader": "NibabelIOWithReorient",
        "classes": REGIONS,
        "configuration": configuration(
            ["ZScore", "RescaleTo01"], True, [4.5, 1.2, 1.2], [8, 20, 16]
        )
        | architecture(
            "ResidualEncoderUNet",
            [[1, 3, 3], [3, 3, 3], [3, 3, 3]],
            [[1, 1, 1], [1, 2, 2], [2, 2, 2]],
            features_per_stage=[4, 6, 6],
            n_blocks_per_stage=[1, 2, 1],
            n_conv_per_stage_decoder=[1, 2],
        ),
    },
    "old_2d": {
        "folds": [3],
        "mirror": (1,),
        "transpose": [0, 1, 2],
        "reader": "NibabelIO",
        "classes": LABELS,
        "configuration": configuration(["ZScore", "No", "RGBTo01"], False, [1.3, 1.1], [18, 24])
        | {
            "UNet_class_name": "PlainConvUNet",
            "UNet_base_num_features": 4,
            "unet_max_num_features": 6,
            "n_conv_per_stage_encoder": [1, 1],
            "n_conv_per_stage_decoder": [1],
            "num_pool_per_axis": [1, 1],
            "pool_op_kernel_sizes": [[1, 1], [2, 2]],
            "conv_kernel_sizes": [[3, 3], [3, 3]],
        },
    },
}


def write_model(folder: Path, model: dict) -> None:
    """With random weights, in files that hold what nnU-Net's trainer puts there."""
    channels = len(model["configuration"]["normalization_schemes"])
    names = {str(c): "any" for c in range(channels)}
    dataset = model["classes"] | {"channel_names": names, "file_ending": ".nii.gz"}
    intensities = {"mean": 100, "std": 40, "percentile_00_5": 20, "percentile_99_5": 190}
    plans = {
        "original_median_spacing_after_transp": [2, 1.2, 1.2],
        "original_median_shape_after_transp": [20, 30, 30],
        "label_manager": "LabelManager",
        "image_reader_writer": model["reader"],
        "transpose_forward": model["transpose"],
        "transpose_backward": np.argsort(model["transpose"]).tolist(),
        "configurations": {"base": model["configuration"], "used": {"inherits_from": "base"}},
        "foreground_intensity_properties_per_channel": dict.fromkeys(names, intensities),
    }
    folder.mkdir()
    (folder / "plans.json").write_text(json.dumps(plans))
    (folder / "dataset.json").write_text(json.dumps(dataset))
    manager = PlansManager(plans)
    outputs = manager.get_label_manager(dataset).num_segmentation_heads
    for fold in model["folds"]:
        used = manager.get_configuration("used")
        network = nnUNetTrainer.build_network_architecture(manager, used, channels, outputs)
        with torch.no_grad():
            for name, weights in network.named_parameters():
                weights += 0.2 * torch.randn(weights.shape) * (weights.ndim == 1)
                weights *= 10 if "seg_layers" in name and weights.ndim > 1 else 1
            noise = torch.randn(1, channels, *used.patch_size)
            logits = network(noise)[0][0].flatten(1)
            network.decoder.seg_layers[-1].bias -= logits.median(1).values  # So all classes show.
        checkpoint = {
            "network_weights": network.state_dict(),
            "logging": {"losses": [np.float32(1)], "dice": [np.ones(2)]},
            "init_args": {"configuration": "used", "device": torch.device("cpu")},
            "trainer_name": "nnUNetTrainer_250epochs",
            "inference_allowed_mirroring_axes": model["mirror"],
        }
        (folder / f"fold_{fold}").mkdir()
        torch.save(checkpoint, folder / f"fold_{fold}/checkpoint_final.pth")


def write_scan(paths: list[Path], axes: str, rng: np.random.Generator) -> None:
    """A textured ellipsoid with a hole, off the middle of a volume of zeros."""
    spacing = np.array(SCANS[axes])
    shape = (np.array([46, 41, 44]) / spacing).astype(int)
    radius = sum(x**2 for x in np.ix_(*(np.linspace(-1.3, 1.1, n) for n in shape)))
    turn = nibabel.orientations.axcodes2ornt(axes)
    affine = nibabel.orientations.inv_ornt_aff(turn, shape)
    affine = np.linalg.inv(affine) @ np.diag([*spacing, 1])
    for path in paths:
        texture = ndimage.gaussian_filter(rng.standard_normal(shape), 2.5 / spacing)
        values = (100 + 40 * texture / texture.std()).clip(1, 255) * (radius < 1) * (radius > 0.05)
        nibabel.save(nibabel.Nifti1Image(values.astype(np.uint8), affine), path)


def segment(folder: Path, folds: list, paths: list[Path], mask: Path) -> None:
    """As `nnUNetv2_predict` does, without its worker processes."""
    predictor = nnUNetPredictor(device=torch.device("cpu"), allow_tqdm=False)
    predictor.initialize_from_trained_model_folder(str(folder), folds)
    plans, used = predictor.plans_manager, predictor.configuration_manager
    image, _, properties = used.preprocessor_class(verbose=False).run_case(
        list(map(str, paths)), None, plans, used, predictor.dataset_json
    )
    logits = predictor.predict_logits_from_preprocessed_data(torch.from_numpy(image))
    export_prediction_from_logits(
        logits, properties, used, plans, predictor.dataset_json, str(mask)
    )


def main(archive: str) -> None:
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        for name, model in MODELS.items():
            for part in ("scans", "masks"):
                (root / name / part).mkdir(parents=True)
            write_model(root / name / "model", model)
            channels = range(len(model["configuration"]["normalization_schemes"]))
            for seed, axes in enumerate(SCANS):
                paths = [root / name / f"scans/{axes}_{c:04}.nii.gz" for c in channels]
                write_scan(paths, axes, np.random.default_rng(seed))
                segment(root / name / "model", model["folds"], paths, root / name / "masks" / axes)
        shutil.make_archive(archive.removesuffix(".zip"), "zip", root)


if __name__ == "__main__":
    main(*sys.argv[1:])
