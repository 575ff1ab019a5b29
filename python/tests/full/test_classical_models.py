"""Models of scikit-learn, LightGBM and XGBoost, converted as their users do, beside onnxruntime."""

import time

import lightgbm
import numpy as np
import onnxmltools
import onnxruntime
import pytest
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import ensemble, impute, linear_model, naive_bayes, neighbors, preprocessing, svm, tree
from sklearn.pipeline import make_pipeline

import tensmith

RANDOM = np.random.default_rng(0)
X = np.c_[RANDOM.standard_normal((600, 5)), RANDOM.integers(12, size=600)].astype(np.float32)
HOLED = np.where(RANDOM.random(X.shape) < 0.1, np.float32("nan"), X)
AMOUNT = X[:, 0] * X[:, 1] + X[:, 2] + np.isin(X[:, 5], [1, 4, 5, 9])
FLAG = (AMOUNT > 0.3).astype(np.int64)
CLASS = np.digitize(AMOUNT, [-0.5, 1.0])
NAME = np.array(["low", "müde", "high"])[CLASS]
TYPES = [("X", FloatTensorType([None, X.shape[1]]))]


def agree(model, x):
    source = model.SerializeToString()
    sessions = [engine.InferenceSession(source) for engine in (tensmith, onnxruntime)]
    for rows in (x, x[:1]):
        for got, want in zip(*(s.run(None, {"X": rows}) for s in sessions), strict=True):
            if isinstance(want, list):
                assert [list(row) for row in got] == [list(row) for row in want]
                got, want = (np.array([[*row.values()] for row in maps]) for maps in (got, want))
            if want.dtype.kind == "f":
                np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4, strict=True)
            else:
                np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize(
    ("model", "x", "y"),
    [
        (tree.DecisionTreeClassifier(), HOLED, NAME),
        (ensemble.RandomForestClassifier(15, max_depth=6, random_state=0), X, FLAG),
        (ensemble.ExtraTreesRegressor(10), X, np.c_[AMOUNT, CLASS]),
        (ensemble.GradientBoostingClassifier(n_estimators=20), X, FLAG),
        (ensemble.GradientBoostingClassifier(n_estimators=20), X, NAME),
        (ensemble.HistGradientBoostingRegressor(max_iter=20), HOLED, AMOUNT),
        (ensemble.AdaBoostClassifier(n_estimators=5), X, CLASS),
        (ensemble.IsolationForest(n_estimators=3), X, None),
        (linear_model.RidgeClassifier(), X, FLAG),
        (linear_model.LinearRegression(), X.astype(np.float64), AMOUNT),
        (linear_model.Ridge(fit_intercept=False), X, np.c_[AMOUNT, CLASS]),
        (make_pipeline(impute.SimpleImputer(), linear_model.LogisticRegression()), HOLED, NAME),
        (make_pipeline(preprocessing.RobustScaler(), svm.LinearSVR()), X, AMOUNT),
        (svm.LinearSVC(), X, CLASS),
        (make_pipeline(preprocessing.Normalizer(), svm.NuSVR(kernel="poly")), X, AMOUNT),
        (svm.SVC(), X, NAME),
        (svm.SVC(probability=True), X, CLASS),
        (svm.OneClassSVM(), X, None),
        (naive_bayes.GaussianNB(), X, NAME),
        (neighbors.KNeighborsRegressor(3), X, AMOUNT),
    ],
    ids=lambda value: type(value).__name__,
)
def test_scikit_learn(model, x, y):
    model.fit(x[:400], None if y is None else y[:400])
    agree(skl2onnx.to_onnx(model, x[:1], target_opset={"": 17, "ai.onnx.ml": 3}), x[400:])


@pytest.mark.parametrize("y", [FLAG, NAME], ids=["two", "named"])
def test_lightgbm_with_categories(y):
    model = lightgbm.LGBMClassifier(n_estimators=20, n_jobs=1, min_data_per_group=5, verbose=-1)
    model.fit(HOLED[:400], y[:400], categorical_feature=[5])
    agree(onnxmltools.convert_lightgbm(model, initial_types=TYPES), HOLED[400:])


@pytest.mark.parametrize("y", [FLAG, CLASS], ids=["two", "three"])
def test_xgboost(y):
    model = xgboost.XGBClassifier(n_estimators=20, n_jobs=1).fit(HOLED[:400], y[:400])
    agree(onnxmltools.convert_xgboost(model, initial_types=TYPES), HOLED[400:])


def test_thousands_of_trees_compile_in_seconds():
    model = xgboost.XGBRegressor(n_estimators=2000, learning_rate=0.002, n_jobs=1).fit(X, AMOUNT)
    converted = onnxmltools.convert_xgboost(model, initial_types=TYPES)
    start = time.process_time()
    agree(converted, X)
    assert time.process_time() - start < 10
