"""IT2FLDA's Table 4, on LFW's published labels. The service itself never infers gender."""

from collections import defaultdict

import cv2
import numpy as np
from sklearn.decomposition import PCA
from sklearn.model_selection import StratifiedShuffleSplit

from benchmarks.harness import print_header, print_row
from benchmarks.images import load_image
from benchmarks.papers import SPLIT_COUNT, format_percentage
from benchmarks.papers.faces import PUBLISHED_FISHER_FITS
from benchmarks.papers.twin_svm import fit_twin_svm
from faceroll.transfer.directories import list_photos
from faceroll_core.evaluation.features import extract_pixels
from faceroll_core.imaging.alignment import align_face
from faceroll_core.imaging.chip import CHIP_MARGIN
from faceroll_core.pipeline import select_center_face

IMAGE_SIDE = 50
COMPONENT_COUNT = 100
PUBLISHED_ACCURACY = {"it2flda": "85.05 ± 0.43", "flda": "84.15 ± 0.46", "lda": "84.43 ± 0.50"}


def load_aligned_faces(resources):
    """Return the female flags and the pixel vectors of one aligned photo per person."""
    labels, pipeline = resources.read_gender_labels(), resources.create_pipeline("fused")
    photos = list_photos(resources.require_path("lfw")).photos
    photo_by_person = {photo.name: photo.path for photo in photos if photo.path.name in labels}
    is_female, vectors = [], []
    for path in photo_by_person.values():
        image = load_image(path)
        if faces := pipeline.detect_faces(image):
            chip = align_face(image, select_center_face(image, faces))
            crop = chip.pixels[CHIP_MARGIN:-CHIP_MARGIN, CHIP_MARGIN:-CHIP_MARGIN]
            gray_crop = cv2.cvtColor(crop, cv2.COLOR_BGR2GRAY)
            vectors.append(extract_pixels(gray_crop, IMAGE_SIDE).ravel())
            is_female.append(labels[path.name] == "female")
    return np.array(is_female), np.array(vectors)


def report_gender(resources):
    is_female, vectors = load_aligned_faces(resources)
    accuracies = defaultdict(list)
    splitter = StratifiedShuffleSplit(SPLIT_COUNT, test_size=0.5, random_state=0)
    for train, test in splitter.split(vectors, is_female):
        scores = PCA(COMPONENT_COUNT, random_state=0).fit(vectors[train]).transform(vectors)
        for method_name, fit in PUBLISHED_FISHER_FITS.items():
            points = fit(is_female[train], scores[train], regularization=0).transform(scores)
            predict_female = fit_twin_svm(points[train], is_female[train])
            is_correct = predict_female(points[test]) == is_female[test]
            groups = is_correct, is_correct[~is_female[test]], is_correct[is_female[test]]
            accuracies[method_name].append([group.mean() for group in groups])
    print(f"\n{(~is_female).sum()} people labeled male and {is_female.sum()} female")
    print_header("Method", "Paper", "Measured", "Male", "Female")
    for method_name, rows in accuracies.items():
        cells = map(format_percentage, np.transpose(rows))
        print_row(method_name, PUBLISHED_ACCURACY[method_name], *cells)
