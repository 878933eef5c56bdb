import io
import json
import zipfile

import numpy as np
import pytest
from files.make_models import FOLDER, X, answers, fitted
from scipy import sparse
from sklearn.model_selection import KFold

import fastlin

NAMES = list(json.loads((FOLDER / "v1/answers.json").read_text()))
Y = np.arange(24) % 3


@pytest.fixture(scope="module")
def models():
    return fitted()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.fastlin"


@pytest.mark.parametrize("name", NAMES)
def test_a_model_comes_back_whole(models, path, name):
    fastlin.save(models[name], path)
    content, loaded = path.read_bytes(), fastlin.load(path)
    assert answers(name, loaded).tobytes() == answers(name, models[name]).tobytes()
    assert vars(loaded).keys() == vars(models[name]).keys()
    fastlin.save(loaded, path)
    assert path.read_bytes() == content


@pytest.mark.parametrize("name", NAMES)
def test_version_1_files_still_load(name):
    expected = json.loads((FOLDER / "v1/answers.json").read_text())[name]
    np.testing.assert_allclose(
        answers(name, fastlin.load(FOLDER / f"v1/{name}.fastlin")), expected, atol=1e-9
    )


def test_memory_order_splitters_and_optimiser_state_are_kept(models, path):
    model = fastlin.LogisticRegressionCV(cv=KFold(2), random_state=np.random.RandomState(1))
    fastlin.save(model.fit(sparse.csr_array(X), Y.astype(object)), path)
    loaded = fastlin.load(path)
    assert (loaded.coef_.strides, loaded.cv.n_splits) == (model.coef_.strides, 2)
    assert loaded.random_state.rand() == model.random_state.rand()
    fastlin.save(model := fastlin.MiniBatchLogisticRegression(max_iter=2).fit(X, Y), path)
    assert np.array_equal(fastlin.load(path).partial_fit(X, Y).coef_, model.partial_fit(X, Y).coef_)


def test_a_tree_of_several_outputs(path):
    fastlin.save(fastlin.DecisionTreeClassifier().fit(X, y := np.c_[Y, Y % 2]), path)
    assert np.array_equal(fastlin.load(path).predict(X), y)


def test_a_failed_save_keeps_the_old_file(path):
    path.write_text("old")
    with pytest.raises(TypeError, match="scoring"):
        fastlin.save(fastlin.LogisticRegressionCV(cv=2, scoring=lambda *_: 0.0).fit(X, Y), path)
    with pytest.raises(ValueError, match="not fitted"):
        fastlin.save(fastlin.Ridge(), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_damage_is_refused_or_harmless(models, path, rng):
    fastlin.save(models["logistic"], path)
    good, expected = path.read_bytes(), answers("", models["logistic"])
    for place in rng.integers(0, len(good), 150):
        path.write_bytes(good[:place])
        with pytest.raises(ValueError, match=r"truncated|empty|not a fastlin"):
            fastlin.load(path)
        path.write_bytes(good[:place] + bytes([good[place] ^ 4]) + good[place + 1 :])
        try:
            loaded = fastlin.load(path)
        except ValueError:
            continue
        assert np.array_equal(answers("", loaded), expected)


def array_header(shape, dtype="<f8"):
    header = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream := io.BytesIO(), header)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("member", "change", "cause"),
    [
        ("model.json", lambda old: old.replace(b'"version": 1', b'"version": 2'), "upgrade"),
        ("model.json", lambda old: old.replace(b"LogisticRegression", b"os.system"), "unknown class"),
        ("model.json", lambda old: old.replace(b'"tol"', b'"predict"'), "attribute 'predict'"),
        ("0.npy", lambda _: array_header((10**11,)), "declares"),
        ("0.npy", lambda _: array_header((1,), "|O") + bytes(8), "object"),
    ],
)
def test_an_edited_file_is_refused(models, path, member, change, cause):
    fastlin.save(models["logistic"], path)
    with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name == member else old.read(name))
    with pytest.raises(ValueError, match=cause):
        fastlin.load(path)


@pytest.mark.parametrize(
    ("name", "attribute"),
    [
        ("logistic", "intercept_"),
        ("logistic", "classes_"),
        ("linear", "coef_"),
        ("polynomial", "_model"),
        ("tree_classifier", "classes_"),
        ("kmeans", "cluster_centers_"),
        ("pca", "mean_"),
    ],
)
def test_inconsistent_shapes_are_refused(path, name, attribute):
    model = fastlin.load(FOLDER / f"v1/{name}.fastlin")
    setattr(model, attribute, getattr(model, attribute)[..., :-1])
    fastlin.save(model, path)
    with pytest.raises(ValueError, match=r"has shape|not a tree of"):
        fastlin.load(path)
