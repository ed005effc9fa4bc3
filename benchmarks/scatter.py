"""Time IKNDA's incremental updates against its batch fit, and time GILTSA.

Times are median CPU time on one thread. Embeddings are synthetic, with 400 dimensions and five
samples per person. The batch fit is `Iknda.fit`, which builds both scatter matrices and does not
solve the eigenproblem.
"""

from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness import create_parser, measure_cpu_ms, measure_median_cpu_ms
from faceroll_core.subspace.giltsa import Giltsa
from faceroll_core.subspace.iknda import Iknda, IkndaSettings

DIMENSIONS = 400
MANIFOLD_DIMENSIONS = 16
SAMPLES_PER_PERSON = 5
UPDATE_COUNT = 60


def create_gallery(sample_count):
    """Return ids, labels and unit embeddings whose variance decays by axis, as after PCA."""
    rng = np.random.default_rng(0)
    labels = rng.permutation(sample_count) // SAMPLES_PER_PERSON
    embeddings = rng.normal(size=(sample_count, DIMENSIONS))[labels]
    embeddings += rng.normal(size=embeddings.shape)
    embeddings /= np.sqrt(np.arange(DIMENSIONS) + 10)
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    return np.arange(sample_count), labels, embeddings.astype(np.float32)


def print_time(operation, time_ms, suffix=""):
    print(f"  {operation:<20} {time_ms:9.2f} ms{suffix}")


def report_iknda(ids, labels, embeddings):
    settings = IkndaSettings(sigma=4.0)
    batch_ms = measure_median_cpu_ms(Iknda.fit, settings, ids, labels, embeddings, run_count=5)
    updated_ids, initial_ids = ids[:UPDATE_COUNT], ids[UPDATE_COUNT:]
    model = Iknda.fit(settings, initial_ids, labels[initial_ids], embeddings[initial_ids])
    add_ms = [measure_cpu_ms(model.add, id, labels[id], embeddings[id]) for id in updated_ids]
    batch_model = Iknda.fit(settings, ids, labels, embeddings, model.landmark_ids)
    max_error = max(
        np.abs(model.within_scatter - batch_model.within_scatter).max(),
        np.abs(model.between_scatter - batch_model.between_scatter).max(),
    )
    print(f"IKNDA, {len(model)} samples, {len(model.landmark_ids)} landmarks")
    print_time("batch fit", batch_ms, f"; the incremental matrices differ by {max_error:.0e}")
    print_time("solve", measure_median_cpu_ms(model.solve, 0.01, 64))
    state = model.to_state()
    print_time("restore", measure_median_cpu_ms(Iknda.from_state, state, ids, embeddings))
    transform = model.solve(0.01, 64).transform
    print_time("project one sample", measure_median_cpu_ms(transform, embeddings[:1], run_count=99))
    print_time("project all samples", measure_median_cpu_ms(transform, embeddings))
    update_times_ms = {
        "add": add_ms,
        "remove": [measure_cpu_ms(model.remove, id) for id in updated_ids],
        "remove a landmark": [measure_cpu_ms(model.remove, id) for id in model.landmark_ids[:20]],
    }
    for operation, times_ms in update_times_ms.items():
        median_ms = np.median(times_ms)
        print_time(operation, median_ms, f", {batch_ms / median_ms:.0f}x faster than the batch fit")


def report_giltsa(ids, labels, embeddings):
    fit_model = partial(Giltsa.fit, ids, labels, embeddings, dimensions=MANIFOLD_DIMENSIONS)
    model, probe = fit_model(), embeddings[:1] + 0.01
    print(f"GILTSA, {len(ids)} samples, {MANIFOLD_DIMENSIONS} dimensions")
    print_time("fit", measure_cpu_ms(fit_model))
    print_time("project one sample", measure_median_cpu_ms(model.place, probe, run_count=99))


def main():
    parser = create_parser(__doc__, requires_data=False)
    parser.add_argument("sample_counts", type=int, nargs="*", default=[1000, 5000])
    with threadpool_limits(1):
        for sample_count in parser.parse_args().sample_counts:
            report_iknda(*create_gallery(sample_count))
            report_giltsa(*create_gallery(sample_count))


if __name__ == "__main__":
    main()
