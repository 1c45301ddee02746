// The least CPU seconds that OpenCV's cascade DPM takes on an image, on one thread.
//
// g++ -O2 -I/usr/include/opencv4 opencv_dpm.cpp -lopencv_dpm -lopencv_imgcodecs -lopencv_core -o opencv_dpm
// ./opencv_dpm inriaperson.xml IMAGE ROUNDS
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <opencv2/dpm.hpp>
#include <opencv2/imgcodecs.hpp>

int main(int, char** arguments) {
    cv::setNumThreads(1);
    auto detector = cv::dpm::DPMDetector::create({arguments[1]});
    const cv::Mat image = cv::imread(arguments[2]);
    double least = 1e9;
    for (int round = 0; round < std::atoi(arguments[3]); ++round) {
        cv::Mat copy = image.clone();  // detect converts its argument in place
        std::vector<cv::dpm::DPMDetector::ObjectDetection> found;
        const std::clock_t start = std::clock();
        detector->detect(copy, found);
        least = std::min(least, double(std::clock() - start) / CLOCKS_PER_SEC);
    }
    std::printf("%f\n", least);
}
