"""Java, Kotlin and Scala, with Maven or Gradle."""

from .base import Ecosystem, words

_MAVEN, _GRADLE = ("pom.xml", ".mvn/"), ("*.gradle", "*.gradle.kts")

JVM = Ecosystem(
    name="JVM",
    caches=(".gradle/",),
    tests=words("*Test.java *Tests.java *Test.kt"),
    program_files={"mvn": _MAVEN, "mvnw": _MAVEN, "gradle": _GRADLE, "gradlew": (*_GRADLE, "/gradle/")},
    dependency_files=("pom.xml", *_GRADLE),
    compiled=words("*.java *.kt *.scala"),
    builders=words("mvn mvnw gradle gradlew sbt ant javac kotlinc"),
)
