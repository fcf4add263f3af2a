"""The requests are those of `label_studio/ml/api_connector.py` in Label Studio 1.23."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from ciod import CiodError, Detector
from ciod.server import ServerConfig
from ciod.server.label_studio.client import LabelStudioClient
from ciod.server.label_studio.label_config import find_box_control

LABEL_CONFIG = """<View>
  <Image name="photo" value="$url"/>
  <RectangleLabels name="boxes" toName="photo">
    <Label value="Red"/><Label value="Other"/>
  </RectangleLabels>
</View>"""
PERSONAL_TOKEN = "header.payload.signature"
JSON_HEADERS = {"Content-Type": "application/json"}
UPLOAD_PATH = "/data/upload/1/a.png"


class MockHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        if self.headers["Authorization"] != self.server.authorization:
            self.send_content(401)
        elif "redirect" in self.path:
            self.send_content(303, Location=self.server.redirect_url)
        else:
            contents = {"large": bytes(60_000), "text": b"text"}
            self.send_content(200, contents.get(self.path.rpartition("/")[2], self.server.image))

    def do_POST(self):
        self.server.paths.append(self.path)
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        assert (self.path, body) == ("/api/token/refresh/", {"refresh": PERSONAL_TOKEN})
        access_token = self.server.authorization.removeprefix("Bearer ")
        self.send_content(200, json.dumps({"access": access_token}).encode())

    def send_content(self, status, content=b"", **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        """Keep the test output clean."""


@pytest.fixture
def mocks(image_path):
    """A mock Label Studio, and a second server that must receive no request."""
    servers = [ThreadingHTTPServer(("127.0.0.1", 0), MockHandler) for _ in range(2)]
    for server in servers:
        server.url, server.paths = f"http://127.0.0.1:{server.server_port}", []
        server.image, server.authorization = image_path.read_bytes(), "Token legacy"
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
    servers[0].redirect_url = servers[1].url + UPLOAD_PATH
    yield servers
    for server in servers:
        server.shutdown()
        server.server_close()
    assert servers[1].paths == []


def request_predictions(client, *locations):
    tasks = [{"id": 7, "project": 1, "data": {"url": location}} for location in locations]
    parameters = {"login": None, "password": None, "context": None}
    body = {"tasks": tasks, "project": "1.17", "label_config": LABEL_CONFIG, "params": parameters}
    return client.post("/predict", content=json.dumps(body), headers=JSON_HEADERS)


def request_setup(client, hostname):
    body = {"project": "1.17", "schema": LABEL_CONFIG, "hostname": hostname}
    return client.post("/setup", json=body | {"access_token": "unused", "extra_params": None})


def test_health_setup_and_predict(start_server, mocks, model_path, image_path):
    studio, other = mocks
    values = {"label_studio_api_key": "legacy", "detect_options": {"min_score": 0.01}}
    client = start_server(label_studio_url=f"{studio.url}/studio/", **values)
    assert client.get("/health").json()["status"] == "UP"
    version = request_setup(client, other.url).json()["model_version"]
    encoded_uri = base64.urlsafe_b64encode(b"s3://bucket/a b.png").decode()
    paths_by_location = {
        UPLOAD_PATH: UPLOAD_PATH,
        f"/studio{UPLOAD_PATH}": UPLOAD_PATH,
        f"{studio.url}/studio{UPLOAD_PATH}": UPLOAD_PATH,
        "/data/local-files/?d=a b/c%26.png": "/data/local-files/?d=a%20b/c%26.png",
        "upload/1/a.png": "/storage-data/uploaded/?filepath=upload/1/a.png",
        "s3://bucket/a b.png": f"/tasks/7/resolve/?fileuri={encoded_uri}",
    }
    *predictions, failed = request_predictions(client, *paths_by_location, None).json()["results"]
    assert studio.paths == [f"/studio{path}" for path in paths_by_location.values()]
    assert (predictions, failed) == (predictions[:1] * 6, [])
    assert predictions[0]["model_version"] == version

    records = Detector.load(model_path).detect(image_path, min_score=0.01).to_records("")
    assert {record["label"] for record in records} == {"red", "green"}
    red_records = [record for record in records if record["label"] == "red"]
    for result, record in zip(predictions[0]["result"], red_records, strict=True):
        assert (result["from_name"], result["to_name"]) == ("boxes", "photo")
        assert (result["original_width"], result["original_height"]) == (112, 84)
        value = result["value"]
        assert value[result["type"]] == ["Red"]
        box = value["x"] * 1.12, value["y"] * 0.84, value["width"] * 1.12, value["height"] * 0.84
        assert box == pytest.approx(record["bbox"], abs=0.01)
    assert client.post("/webhook", json={"action": "ANNOTATION_CREATED"}).status_code == 201
    assert client.post("/webhook", json={"action": "START_TRAINING"}).status_code == 422


def test_images_come_only_from_the_configured_address(start_server, mocks, image_path, monkeypatch):
    studio, other = mocks
    monkeypatch.setenv("HTTP_PROXY", other.url)
    monkeypatch.setenv("NO_PROXY", "")
    values = {"label_studio_api_key": "legacy", "max_body_megabytes": 0.05}
    client = start_server(label_studio_url=studio.url, **values)
    other_authority = other.url.removeprefix("http://")
    for location in (
        other.url + UPLOAD_PATH,
        f"//{other_authority}{UPLOAD_PATH}",
        f"{studio.url}@{other_authority}{UPLOAD_PATH}",
        f"@{other_authority}{UPLOAD_PATH}",
        image_path.as_uri(),
        "/api/projects/",
        "/data/../api/projects/",
        "/data/%2e%2e/api/projects/",
    ):
        response = request_predictions(client, location)
        assert response.status_code in (403, 422), location
    assert studio.paths == []
    for location, status, cause in (
        ("/data/redirect", 502, "Redirects are not followed"),
        ("/data/large", 413, "50,000 bytes"),
        ("/data/text", 400, "not an image"),
        ("/data/\ud800", 422, "not a valid URL"),
        (5, 422, "no URL at 'url'"),
    ):
        response = request_predictions(client, location)
        assert (response.status_code, cause in response.json()["detail"]) == (status, True)
    for content in ("{", '{"tasks": NaN}', "[" * 40_000):
        assert client.post("/predict", content=content, headers=JSON_HEADERS).is_client_error
    studio.authorization = "Token another"
    assert "LABEL_STUDIO_API_KEY" in request_predictions(client, UPLOAD_PATH).json()["detail"]


def test_a_personal_access_token_is_exchanged_again_after_expiry(start_server, mocks):
    studio, _ = mocks
    client = start_server(label_studio_url=studio.url, label_studio_api_key=PERSONAL_TOKEN)
    for studio.authorization in ("Bearer first", "Bearer first", "Bearer second"):
        assert request_predictions(client, UPLOAD_PATH).status_code == 200
    assert studio.paths.count("/api/token/refresh/") == 2


def test_nothing_is_downloaded_without_a_configured_address(start_server, mocks):
    client, (_, other) = start_server(), mocks
    responses = request_setup(client, other.url), request_predictions(client, other.url + "/data/a")
    assert all("--label-studio-url" in response.json()["detail"] for response in responses)
    for url in ("localhost:8080", "ftp://localhost", "http://user:key@localhost", "http://[:"):
        with pytest.raises(CiodError, match="--label-studio-url"):
            LabelStudioClient(ServerConfig(label_studio_url=url))


def test_classes_are_matched_with_labels():
    labels = '<Label value="Fish" predicted_values="cod, eel"/><Label value="a" alias="1"/>'
    config = LABEL_CONFIG.replace('<Label value="Other"/>', labels + '<Label value="A"/>')
    control = find_box_control(config, ["A", "a", "eel", "red", "unlisted"])
    assert control.labels_by_class == {"A": "A", "a": "1", "eel": "Fish", "red": "Red"}
    for invalid_config, cause in (
        ("<View>", "not valid XML"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><View/>', "DOCTYPE"),
        (LABEL_CONFIG.replace("Red", "Blue"), "classes: red"),
        (LABEL_CONFIG.replace("RectangleLabels", "Choices"), "RectangleLabels"),
    ):
        with pytest.raises(CiodError, match=cause):
            find_box_control(invalid_config, ["red"])
