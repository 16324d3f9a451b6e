"""Java, Kotlin and Scala, with Maven or Gradle.

Both fetch much only when a goal needs it, so set-up runs the tests once. It does so in a copy, and keeps only the
downloads: nothing that was built before a patch is there to be tested in its place.
"""

import re

from .base import Ecosystem, words
from .project import Project
from .setups import TOOLS, Found, Request, Setup, Step, Toolchain, Way
from .versions import NUMBER, asked_version, toolchain

_MAVEN, _GRADLE = ("pom.xml", ".mvn/"), ("*.gradle", "*.gradle.kts")
_SCRIPTS = words("build.gradle build.gradle.kts settings.gradle settings.gradle.kts")
_REPOSITORY, _CACHES = f"{TOOLS}/m2", f"{TOOLS}/gradle-caches"
_LEVEL = r"(?:[<.](?:release|source|java\.version)>|sourceCompatibility\D{1,30})(?:1[._])?(\d{1,2})\b"
_LONG_TERM = (17, 21, 25)
# Java heeds neither the variables for a proxy nor those for certificates.
_NETWORK = """\
proxy=${https_proxy#*://}; [ -z "$proxy" ] || for scheme in http https; do
    JAVA_TOOL_OPTIONS="$JAVA_TOOL_OPTIONS -D$scheme.proxyHost=${proxy%:*} -D$scheme.proxyPort=${proxy##*:}"
done
[ ! -f "$SSL_CERT_FILE" ] || { mkdir -p /tmp/authorities && (
    cd /tmp/authorities && csplit -s -z "$SSL_CERT_FILE" '/BEGIN CERTIFICATE/' '{*}' &&
    echo 'import java.io.*; import java.security.*; class T { public static void main(String[] files) throws Exception {
        KeyStore store = KeyStore.getInstance("JKS"); store.load(null);
        for (String file : files) store.setCertificateEntry(file,
            java.security.cert.CertificateFactory.getInstance("X.509").generateCertificate(new FileInputStream(file)));
        store.store(new FileOutputStream("store"), new char[0]); } }' >T.java && javac T.java && java T xx*
) && JAVA_TOOL_OPTIONS="$JAVA_TOOL_OPTIONS -Djavax.net.ssl.trustStore=/tmp/authorities/store"; }
export JAVA_TOOL_OPTIONS="$JAVA_TOOL_OPTIONS -Daether.connector.http.useSystemProperties=true"
"""


def _detect(project: Project, request: Request) -> Setup | None:
    scripts = list(filter(project.has, _SCRIPTS))
    if project.has("pom.xml") and not (scripts and "gradle" in request.checks):
        # What does not compile may be the very thing to mend.
        fetch = "{ mvn -B -q test -Dmaven.test.failure.ignore || mvn -B -q dependency:go-offline; }"
        why, place, tool = "pom.xml", _REPOSITORY, "maven"
    elif scripts:
        fetch = (
            "export GRADLE_USER_HOME=/tmp/gradle && gradle --no-daemon dependencies >/dev/null && "
            f"{{ gradle --no-daemon --continue test; mkdir -p {_CACHES}; "
            f"cp -r /tmp/gradle/caches/modules-2 {_CACHES}; true; }}"
        )
        wrapper = re.search(rf"gradle-{NUMBER}", project.text("gradle/wrapper/gradle-wrapper.properties"))
        why, place, tool = scripts[0], _CACHES, toolchain("gradle", wrapper[1] if wrapper else None, 1)
    else:
        return None
    command = f'cp -a "$PWD" /tmp/project && cd /tmp/project && {fetch}'
    way = Way("online", {"GRADLE_RO_DEP_CACHE": ""}, _NETWORK, f"chmod -R a+rX {place}")
    step = Step(command, None, [way], saves_image=False, creates=place, doing="Fetching the dependencies")
    return Setup([step], why, toolchains=[tool, _version(project, why)])  # The later one leads the PATH.


def _version(project: Project, script: str) -> str:
    """The level of the sources is only the oldest that will do, but a Gradle toolchain must be just that."""
    exact = {
        ".java-version": r"(?:^|-)(?:1\.)?(\d+)",
        ".sdkmanrc": r"(?m)^java=(\d+)",
        script: r"(?:JavaLanguageVersion\.of|jvmToolchain)\((\d+)",
    }
    if asked := asked_version(project, "java", exact):
        return toolchain("openjdk", asked, 1)
    level = max(map(int, re.findall(_LEVEL, project.text(script))), default=0)
    return f"openjdk={11 if 0 < level < 7 else next((one for one in _LONG_TERM if one >= level), level)}"


def _find_check(project: Project) -> Found | None:
    """Not by a wrapper, which would download its program."""
    if project.has("pom.xml"):
        return Found("mvn -B --offline test", "pom.xml")
    return next((Found("gradle --offline test", script) for script in _SCRIPTS if project.has(script)), None)


JVM = Ecosystem(
    name="JVM",
    detect=_detect,
    manifests=("pom.xml", "build.gradle"),
    markers=("pom.xml", *_SCRIPTS),
    serves_another=lambda project: not project.matching(r"(.*/)?src/test/.*"),  # as an app's android/ folder does
    programs="mvnw?|gradlew?",
    find_check=_find_check,
    toolchains=(
        Toolchain("openjdk", "javac -version 2>&1"),
        Toolchain("maven", "mvn --version", variables={"MAVEN_OPTS": f"-Dmaven.repo.local={_REPOSITORY}"}),
        Toolchain("gradle", "gradle --version", variables={"GRADLE_RO_DEP_CACHE": _CACHES}),
    ),
    caches=(".gradle/",),
    cache_marks=("maven-status",),
    tests=words("*Test.java *Tests.java *Test.kt"),
    program_files={"mvn": _MAVEN, "mvnw": _MAVEN, "gradle": _GRADLE, "gradlew": (*_GRADLE, "/gradle/")},
    dependency_files=("pom.xml", *_GRADLE),
    compiled=words("*.java *.kt *.scala"),
    builders=words("mvn mvnw gradle gradlew sbt ant javac kotlinc"),
)
